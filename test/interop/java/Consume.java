import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Properties;
import java.util.StringJoiner;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Consume TOPIC,... SETTING=VALUE... reads in a group until standard input ends. It prints a line
 * for each record, and for each partition that it is assigned or gives up. A topic that begins
 * with ^ is a pattern for the broker to resolve.
 */
public final class Consume implements ConsumerRebalanceListener {
  private static final PrintStream OUT =
      new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);

  public static void main(String[] args) {
    Properties settings = new Properties();
    for (int i = 1; i < args.length; i++) {
      String[] pair = args[i].split("=", 2);
      settings.put(pair[0], pair[1]);
    }
    Thread input = new Thread(Consume::awaitEndOfInput);
    input.setDaemon(true);
    input.start();
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      if (args[0].startsWith("^")) {
        consumer.subscribe(new SubscriptionPattern(args[0]), new Consume());
      } else {
        consumer.subscribe(List.of(args[0].split(",")), new Consume());
      }
      while (input.isAlive()) {
        consumer.poll(Duration.ofMillis(100)).forEach(Consume::print);
      }
    }
  }

  private static void awaitEndOfInput() {
    try {
      System.in.readAllBytes();
    } catch (IOException e) {
      throw new IllegalStateException(e);
    }
  }

  private static void print(ConsumerRecord<String, String> r) {
    StringJoiner headers = new StringJoiner(",");
    r.headers().forEach(h -> headers.add(h.key() + "=" + new String(h.value(), StandardCharsets.UTF_8)));
    OUT.println(String.join("\t", "record", r.topic(), "" + r.partition(), "" + r.offset(),
        "" + r.timestamp(), r.key(), r.value() == null ? "NULL" : r.value(), headers.toString()));
  }

  @Override
  public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
    partitions.forEach(p -> OUT.println("assigned\t" + p.partition()));
  }

  @Override
  public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
    partitions.forEach(p -> OUT.println("revoked\t" + p.partition()));
  }
}
