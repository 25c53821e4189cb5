import java.util.concurrent.locks.LockSupport;

public class Sample {
  public static void main(String[] arguments) throws Exception {
    long start = System.nanoTime();
    Thread.sleep(500);
    // One call and no loop: a wait that returned at once would otherwise spin unnoticed.
    LockSupport.parkUntil(System.currentTimeMillis() + 500);
    System.out.println(System.currentTimeMillis() / 1000 + " " + (System.nanoTime() - start) / 1000000);
  }
}
