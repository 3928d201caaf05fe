import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.core.env.MapPropertySource;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.config.TopicBuilder;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaAdmin;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.core.ProducerFactory;

/**
 * SpringOrders SERVERS is a Spring Kafka program. It declares the topic "orders", and until standard
 * input ends it sends numbered records to the partitions in turn, while a listener reads them. It
 * prints a line for each record that is acknowledged or heard, and fails if a send does.
 */
@EnableKafka
@Configuration(proxyBeanMethods = false)
public class SpringOrders {
  private static final String TOPIC = "orders";
  private static final int PARTITIONS = 3;
  private static final int UNANSWERED = 60;

  private final Set<String> heard = ConcurrentHashMap.newKeySet();

  @Value("${servers}")
  private String servers;

  public static void main(String[] args) throws Exception {
    try (var context = new AnnotationConfigApplicationContext()) {
      context.getEnvironment().getPropertySources().addFirst(new MapPropertySource("args", Map.of("servers", args[0])));
      context.register(SpringOrders.class);
      context.refresh();
      @SuppressWarnings("unchecked")
      KafkaTemplate<String, String> template = context.getBean(KafkaTemplate.class);
      context.getBean(SpringOrders.class).send(template);
    }
  }

  private void send(KafkaTemplate<String, String> template) throws Exception {
    var input = new FutureTask<>(System.in::readAllBytes);
    new Thread(input).start();
    var window = new Semaphore(UNANSWERED);
    List<CompletableFuture<Void>> sent = new ArrayList<>();
    for (int n = 0; !input.isDone(); n++) {
      window.acquire();
      sent.add(template.send(TOPIC, n % PARTITIONS, "order-" + n, "" + n)
          .whenComplete((result, failure) -> window.release())
          .thenAccept(result -> print("acknowledged", result.getRecordMetadata().partition(),
              result.getRecordMetadata().offset(), result.getProducerRecord().value())));
      Thread.sleep(5);
    }
    sent.forEach(CompletableFuture::join);
    while (heard.size() < sent.size()) {
      Thread.sleep(20);
    }
  }

  @KafkaListener(topics = TOPIC, groupId = "billing")
  void listen(ConsumerRecord<String, String> record) {
    print("heard", record.partition(), record.offset(), record.value());
    heard.add(record.value());
  }

  private static void print(String event, int partition, long offset, String value) {
    System.out.println(event + " " + partition + " " + offset + " " + value);
  }

  @Bean
  KafkaAdmin admin() {
    var admin = new KafkaAdmin(Map.of("bootstrap.servers", servers));
    admin.setFatalIfBrokerNotAvailable(true);
    return admin;
  }

  @Bean
  NewTopic topic() {
    return TopicBuilder.name(TOPIC).partitions(PARTITIONS).replicas(3).config("min.insync.replicas", "2").build();
  }

  @Bean
  ProducerFactory<String, String> producers() {
    return new DefaultKafkaProducerFactory<>(Map.of("bootstrap.servers", servers, "acks", "all"),
        new StringSerializer(), new StringSerializer());
  }

  @Bean
  KafkaTemplate<String, String> template(ProducerFactory<String, String> producers) {
    return new KafkaTemplate<>(producers);
  }

  @Bean
  ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory() {
    var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
    factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(
        Map.of("bootstrap.servers", servers, "auto.offset.reset", "earliest"),
        new StringDeserializer(), new StringDeserializer()));
    return factory;
  }
}
