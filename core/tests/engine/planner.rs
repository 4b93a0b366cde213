//! The arena planner on random lifetimes.

use crate::support::{Random, roomy};
use libtensor_core::recording::Lifetime;
use std::collections::BTreeMap;

/// Like a network's temporaries: one is made at each step, and lives on for `length(random, step)` steps.
fn lifetimes(random: &mut Random, count: usize, length: fn(&mut Random, usize) -> usize) -> Vec<Lifetime> {
    let sizes: Vec<_> = (0..6).map(|_| 64 * (1 + random.below(200))).collect();
    let mut block = |step: usize| {
        let last = step + length(random, count - step);
        Lifetime::new(random.pick(&sizes), step as u32, last as u32)
    };
    (0..count).map(&mut block).collect()
}

/// Walks through the steps, checks that the blocks alive lie apart within the arena, and returns their peak.
fn checked_peak(blocks: &[Lifetime], arena_bytes: usize, align_bytes: usize) -> usize {
    let sized = blocks.iter().filter(|block| block.size_bytes > 0);
    let mut events: Vec<_> =
        sized.flat_map(|block| [(block.first, false, block), (block.last, true, block)]).collect();
    events.sort_by_key(|&(step, ends, _)| (step, ends));
    let (mut alive, mut alive_bytes, mut peak_bytes) = (BTreeMap::new(), 0, 0);
    for (_, ends, block) in events {
        let (start, end) = (block.offset_bytes, block.offset_bytes + block.size_bytes);
        if ends {
            alive_bytes -= alive.remove(&start).unwrap() - start;
            continue;
        }
        assert!(alive.range(..end).next_back().is_none_or(|(_, &other_end)| other_end <= start), "{block:?}");
        assert!(start % align_bytes == 0 && end <= arena_bytes, "{block:?}");
        alive.insert(start, end);
        alive_bytes += block.size_bytes;
        peak_bytes = alive_bytes.max(peak_bytes);
    }
    peak_bytes
}

fn assert_packs(mut blocks: Vec<Lifetime>, percent_over: usize) {
    let arena_bytes = roomy(|engine| engine.plan_arena(&mut blocks, 64).unwrap());
    let (peak_bytes, count) = (checked_peak(&blocks, arena_bytes, 64), blocks.len());
    assert!(
        arena_bytes * 100 <= peak_bytes * (100 + percent_over),
        "{arena_bytes} for {peak_bytes}, of {count}"
    );
}

#[test]
fn a_network_is_packed_within_a_twentieth_of_its_peak() {
    let random = &mut Random(4);
    for count in (0..300).map(|case| 1 + case % 150) {
        let mostly_short =
            |random: &mut Random, _| 1 + if random.one_in(4) { random.below(12) } else { random.below(2) };
        assert_packs(lifetimes(random, count, mostly_short), 5);
    }
}

#[test]
fn a_plain_chain_takes_no_more_than_its_peak() {
    let random = &mut Random(5);
    (1..60).for_each(|count| assert_packs(lifetimes(random, count, |_, _| 1), 0));
}

#[test]
fn thousands_of_blocks_with_skip_connections_are_packed_within_a_tenth() {
    let random = &mut Random(6);
    assert_packs(lifetimes(random, 10_000, |random, left| random.below(left)), 10);
    assert_packs(lifetimes(random, 10_000, |random, _| random.below(1000)), 10);
    assert_packs(
        lifetimes(random, 10_000, |random, left| if random.one_in(8) { random.below(left) } else { 1 }),
        10,
    );
}

#[test]
fn empty_blocks_and_the_ends_of_time_are_planned() {
    roomy(|engine| {
        let (random, steps) = (&mut Random(7), [0, 1, 2, 1 << 31, u32::MAX - 1, u32::MAX]);
        for count in 0..200 {
            let mut block = |_| {
                let (a, b) = (random.pick(&steps), random.pick(&steps));
                Lifetime::new(random.below(3) * 5, a.min(b), a.max(b))
            };
            let mut blocks: Vec<_> = (0..count % 20).map(&mut block).collect();
            let arena_bytes = engine.plan_arena(&mut blocks, 4).unwrap();
            checked_peak(&blocks, arena_bytes, 4);
        }
        let mut blocks: Vec<_> = (0..1000).map(|step| Lifetime::new(10, step, 1000)).collect();
        assert_eq!(engine.plan_arena(&mut blocks, 16).unwrap(), 16_000);
    });
}
