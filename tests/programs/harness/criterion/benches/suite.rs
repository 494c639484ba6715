// As google.cpp.
use criterion::{black_box, criterion_group, criterion_main, BatchSize, Criterion};

macro_rules! work {
    ($name:ident, $step:expr) => {
        #[inline(never)]
        fn $name(rounds: u64) -> u64 {
            (0..black_box(rounds)).fold(3u64, |x, _| x.wrapping_mul(x).wrapping_add($step))
        }
    };
}
work!(changed, 1);
work!(steady, 2);
work!(untimed_paused, 3);

fn suite(criterion: &mut Criterion) {
    let effort: u64 = std::env::var("EFFORT").unwrap().parse().unwrap();

    criterion.bench_function("Changed", |bencher| bencher.iter(|| changed(effort)));
    criterion.bench_function("Paused", |bencher| {
        bencher.iter_batched(|| untimed_paused(50000), |_| steady(100000), BatchSize::PerIteration)
    });
}

criterion_group!(all, suite);
criterion_main!(all);
