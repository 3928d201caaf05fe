import java.util.Locale;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;

/**
 * UpperCase FROM TO HANG SETTING=VALUE... is a Kafka Streams program that copies a topic, with its
 * values in upper case, until standard input ends. Once it has sent the record whose key is HANG it
 * hangs, with its transaction open.
 */
public final class UpperCase {
  public static void main(String[] args) throws Exception {
    Properties settings = new Properties();
    for (int i = 3; i < args.length; i++) {
      String[] pair = args[i].split("=", 2);
      settings.put(pair[0], pair[1]);
    }
    var builder = new StreamsBuilder();
    var upper = builder.stream(args[0], Consumed.with(Serdes.String(), Serdes.String()))
        .mapValues(value -> value.toUpperCase(Locale.ROOT));
    upper.to(args[1], Produced.with(Serdes.String(), Serdes.String()));
    upper.foreach((key, value) -> {
      if (key.equals(args[2])) {
        new CompletableFuture<Void>().join();
      }
    });
    try (var streams = new KafkaStreams(builder.build(), settings)) {
      streams.start();
      System.in.readAllBytes();
      if (!streams.state().isRunningOrRebalancing()) {
        throw new IllegalStateException("the stream is " + streams.state());
      }
    }
  }
}
