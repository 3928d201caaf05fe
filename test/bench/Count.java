import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.state.Stores;

/**
 * Count ADDRESS STATE_DIR counts a topic's records by key with Kafka Streams, exactly once. It makes
 * a run for each line "INPUT OUTPUT RECORDS" of standard input, so that all share one warm JVM, and
 * prints the nanoseconds from the first record to the last.
 */
public final class Count {
  private long seen;
  private long began;

  public static void main(String[] args) throws Exception {
    var runs = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = runs.readLine()) != null; ) {
      String[] run = line.split(" ");
      Properties settings = new Properties();
      settings.put("bootstrap.servers", args[0]);
      settings.put("state.dir", args[1]);
      settings.put("application.id", run[1]);
      settings.put("processing.guarantee", "exactly_once_v2");
      settings.put("producer.batch.size", "1000000");
      settings.put("consumer.receive.buffer.bytes", "-1");
      settings.put("producer.send.buffer.bytes", "-1");
      // Few keys come twice between commits, so the cache costs more than it saves.
      settings.put("statestore.cache.max.bytes", "0");
      System.out.println(new Count().run(settings, run[0], run[1], Long.parseLong(run[2])));
    }
  }

  private long run(Properties settings, String input, String output, long records) {
    var elapsed = new CompletableFuture<Long>();
    var builder = new StreamsBuilder();
    builder.stream(input, Consumed.with(Serdes.String(), Serdes.ByteArray()))
        .peek((key, value) -> {
          if (++seen == 1) {
            began = System.nanoTime();
          }
          if (seen == records) {
            elapsed.complete(System.nanoTime() - began);
          }
        })
        .groupByKey()
        .count(Materialized.as(Stores.inMemoryKeyValueStore("counts")))
        .toStream()
        .to(output, Produced.with(Serdes.String(), Serdes.Long()));
    try (var streams = new KafkaStreams(builder.build(), settings)) {
      streams.setUncaughtExceptionHandler(error -> {
        elapsed.completeExceptionally(error);
        return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
      });
      streams.start();
      return elapsed.join();
    }
  }
}
