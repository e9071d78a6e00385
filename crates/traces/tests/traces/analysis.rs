//! `trace info` and `trace mrc`.

use stacksim_core::random::mix;

use crate::harness::*;

fn reads_of(pages: &[u64]) -> Vec<u8> {
    let rows: String = pages.iter().map(|page| format!("read,{},4096\n", page * 4096)).collect();
    format!("op,offset,size\n{rows}").into()
}

fn skewed_pages(count: u64, span: u64) -> Vec<u64> {
    (0..count).map(|index| mix(index) % (1 + mix(!index) % span)).collect()
}

#[test]
fn the_curve_equals_that_of_a_plain_lru_list() {
    let (pages, sizes) = (skewed_pages(20_000, 900), [1, 7, 100, 500, 1000]);
    let curve = files_of(&reads_of(&pages)).0.miss_ratio_curve(4096, 1.0, &sizes.map(|size| size * 4096)).unwrap().0;
    assert_eq!(curve.points.len(), sizes.len());
    for (size, point) in sizes.into_iter().zip(curve.points) {
        let (mut recent, mut misses) = (Vec::new(), 0);
        for page in &pages {
            misses += u64::from(!recent.contains(page));
            recent.retain(|other| other != page);
            recent.insert(0, *page);
            recent.truncate(size as usize);
        }
        assert_eq!((point.miss_ratio * 20_000.0).round() as u64, misses);
    }
}

#[test]
fn a_sampled_curve_is_close_to_the_exact_one() {
    let (files, _folder) = files_of(&reads_of(&skewed_pages(200_000, 40_000)));
    let [exact, sampled] =
        [1.0, 0.1].map(|share| files.miss_ratio_curve(4096, share, &[20 << 20, 80 << 20]).unwrap().0);
    assert!(sampled.sample < 0.2);
    assert!(exact.points.iter().zip(&sampled.points).all(|(a, b)| (a.miss_ratio - b.miss_ratio).abs() < 0.02));
}

#[test]
fn the_profile_of_a_hand_worked_trace() {
    let profile = serde_json::to_value(files_of(&reads_of(&[0, 1, 2, 9, 0])).0.profile().unwrap()).unwrap();
    assert_eq!(
        (
            &profile["footprint_bytes"],
            &profile["sequential_share"],
            (profile["reuse_share"].as_f64().unwrap() * 1e6).round()
        ),
        (&16_384.into(), &0.4.into(), 200_000.0)
    );
}
