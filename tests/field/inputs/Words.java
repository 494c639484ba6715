import java.nio.file.*;
import java.util.*;
import java.util.stream.*;

public class Words {
    public static void main(String[] arguments) throws Exception {
        Map<String, Long> counts = Files.lines(Path.of("words.txt"))
            .flatMap(line -> Arrays.stream(line.split(" ")))
            .collect(Collectors.groupingBy(word -> word, Collectors.counting()));
        System.out.println(counts.size() + " " + new TreeSet<>(System.getenv().keySet()));
    }
}
