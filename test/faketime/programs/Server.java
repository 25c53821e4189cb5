import java.net.URL;
import org.apache.catalina.startup.Tomcat;

/** Starts Tomcat on loopback, and prints the Date of its answer in seconds since 1970. */
public class Server {
  public static void main(String[] arguments) throws Exception {
    Tomcat tomcat = new Tomcat();
    tomcat.setBaseDir(arguments[0]);
    tomcat.setPort(0);
    tomcat.getConnector().setProperty("address", "127.0.0.1");
    tomcat.start();
    URL page = new URL("http://127.0.0.1:" + tomcat.getConnector().getLocalPort());
    System.out.println(page.openConnection().getDate() / 1000);
    System.exit(0);
  }
}
