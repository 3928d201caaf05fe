import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Produce TOPIC SETTING=VALUE... sends each line of standard input, which holds a key, a tab and a
 * value, with the header from=TOPIC. An empty value is sent as null.
 */
public final class Produce {
  public static void main(String[] args) throws Exception {
    String topic = args[0];
    Properties settings = new Properties();
    for (int i = 1; i < args.length; i++) {
      String[] pair = args[i].split("=", 2);
      settings.put(pair[0], pair[1]);
    }
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
      List<Future<RecordMetadata>> sent = new ArrayList<>();
      for (String line; (line = input.readLine()) != null; ) {
        String[] fields = line.split("\t", 2);
        var record = new ProducerRecord<>(topic, fields[0], fields[1].isEmpty() ? null : fields[1]);
        record.headers().add("from", topic.getBytes(StandardCharsets.UTF_8));
        sent.add(producer.send(record));
      }
      for (var acknowledgement : sent) {
        acknowledgement.get();
      }
    }
  }
}
