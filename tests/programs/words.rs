//! Counts and sorts words on several threads for argv[1] seconds.
use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

fn text(mut seed: u64) -> String {
    (0..20_000)
        .map(|_| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
            format!("{:x} ", seed >> 52)
        })
        .collect()
}

fn rank(text: &str) -> usize {
    let mut counts: HashMap<String, u32> = HashMap::new();
    for word in text.split_whitespace() {
        *counts.entry(word.to_uppercase()).or_default() += 1;
    }
    let mut ranked: Vec<_> = counts.into_iter().collect();
    ranked.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    ranked.into_iter().collect::<BTreeMap<_, _>>().len()
}

fn main() {
    let seconds: f64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let work = move |seed: u64| {
        let start = Instant::now();
        (seed..)
            .take_while(|_| start.elapsed().as_secs_f64() < seconds)
            .map(|seed| rank(&text(seed)))
            .sum::<usize>()
    };
    let other = std::thread::spawn(move || work(1 << 32));
    println!("{}", work(0) + other.join().unwrap());
}
