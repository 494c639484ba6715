// As google.cpp.
package suite;

import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.*;

@State(Scope.Thread)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
public class Suite {
    int effort = Integer.parseInt(System.getenv("EFFORT"));
    long sink = 3;

    @CompilerControl(CompilerControl.Mode.DONT_INLINE)
    long changed(int rounds) { long x = sink; for (int i = 0; i < rounds; i++) x = x * x + 1; return x; }

    @CompilerControl(CompilerControl.Mode.DONT_INLINE)
    long steady(int rounds) { long x = sink; for (int i = 0; i < rounds; i++) x = x * x + 2; return x; }

    @CompilerControl(CompilerControl.Mode.DONT_INLINE)
    long untimed_work(int rounds) { long x = sink; for (int i = 0; i < rounds; i++) x = x * x + 3; return x; }

    @Setup(Level.Iteration)
    public void before() { sink = untimed_work(10000000); }

    @State(Scope.Thread)
    public static class Each {
        @Setup(Level.Invocation)
        public void before(Suite suite) { suite.sink = suite.untimed_work(20000); }
    }

    @Benchmark
    public long Changed() { return changed(effort); }

    @Benchmark
    public long Paused(Each each) { return steady(40000); }
}
