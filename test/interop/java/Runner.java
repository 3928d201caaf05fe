import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.SequenceInputStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs main classes one after another in one JVM, each as if it were a process.
 *
 * <p>A line of standard input starts a program: its input in base64, its class and its arguments,
 * with NUL between them. An empty line ends the program's input. When the program has ended, a line
 * on both outputs gives NUL, "exit", its status and whether the JVM is fit to run another.
 */
public final class Runner {
  private final CompletableFuture<Integer> endOfInput = new CompletableFuture<>();
  private final CompletableFuture<Integer> status = new CompletableFuture<>();
  private final List<Runnable> shutdownHooks = new CopyOnWriteArrayList<>();

  public static void main(String[] args) throws Exception {
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    Runner current = null;
    for (String line; (line = requests.readLine()) != null; ) {
      if (line.isEmpty()) {
        current.endOfInput.complete(-1);
      } else {
        current = new Runner();
        current.start(line.split("\0", -1));
      }
    }
    Runtime.getRuntime().halt(0);
  }

  private void start(String[] request) {
    System.setIn(new SequenceInputStream(new ByteArrayInputStream(Base64.getDecoder().decode(request[0])), new InputStream() {
      @Override
      public int read() {
        return endOfInput.join();
      }
    }));
    Exit.setShutdownHookAdder((name, hook) -> shutdownHooks.add(hook));
    Exit.setExitProcedure((code, message) -> {
      status.complete(code);
      new CompletableFuture<Void>().join(); // as System.exit, it never returns
    });
    new Thread(() -> run(request[1], Arrays.copyOfRange(request, 2, request.length))).start();
    new Thread(this::finish).start();
  }

  private void run(String name, String[] args) {
    try {
      Class.forName(name).getMethod("main", String[].class).invoke(null, (Object) args);
      status.complete(0);
    } catch (Throwable e) {
      e.printStackTrace();
      status.complete(1);
    }
  }

  private void finish() {
    int code = status.join();
    for (Runnable hook : shutdownHooks) {
      try {
        hook.run();
      } catch (RuntimeException e) {
        e.printStackTrace();
      }
    }
    // A client that was left open would go on to log into the next program's output.
    boolean clean = Thread.getAllStackTraces().keySet().stream()
        .filter(t -> t.getName().toLowerCase(Locale.ROOT).contains("kafka"))
        .allMatch(Runner::endsSoon);
    for (var out : List.of(System.out, System.err)) {
      out.println("\0exit " + code + " " + clean);
    }
  }

  // A client that was closed may still be ending its thread.
  private static boolean endsSoon(Thread t) {
    try {
      t.join(300);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    return !t.isAlive();
  }
}
