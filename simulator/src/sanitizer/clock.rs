//! Vector clocks that scale to millions of threads, as persistent maps with structural sharing.
//!
//! In a chained scan, each block acquires its predecessor's clock and adds a few entries. Dense clocks would
//! need quadratic space in all. With sharing, each block costs only a few paths in a trie, and a join visits
//! only the subtrees that differ.

use std::rc::Rc;

/// A vector clock: a map from keys to times, as a big-endian Patricia trie. An absent key has time zero.
#[derive(Clone, Default)]
pub struct Clock(Option<Rc<Node>>);

/// A subtree, all of whose keys agree with `prefix` in the bits above `bit`.
struct Node {
    prefix: u64,
    /// The one bit that tells the children apart; zero in a leaf.
    bit: u64,
    content: Content,
}

enum Content {
    Time(u32),
    Children([Rc<Node>; 2]),
}

impl Node {
    /// Returns the index of the child that `key` belongs under.
    fn side(&self, key: u64) -> usize {
        usize::from(key & self.bit != 0)
    }

    /// Returns whether `key` has this subtree's prefix.
    fn covers(&self, key: u64) -> bool {
        key ^ self.prefix <= (self.bit << 1).saturating_sub(1)
    }
}

impl Clock {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn get(&self, key: u64) -> u32 {
        let Some(mut node) = self.0.as_ref() else { return 0 };
        loop {
            match &node.content {
                Content::Children(children) => node = &children[node.side(key)],
                Content::Time(time) => return if node.prefix == key { *time } else { 0 },
            }
        }
    }

    /// Raises the time of `key`, which must be below 2^63, to at least `time`.
    pub fn raise(&mut self, key: u64, time: u32) {
        if self.get(key) < time {
            self.join(&Clock(Some(Rc::new(Node { prefix: key, bit: 0, content: Content::Time(time) }))));
        }
    }

    /// Takes the pointwise maximum with `other`.
    pub fn join(&mut self, other: &Clock) {
        match (&self.0, &other.0) {
            (Some(a), Some(b)) => self.0 = Some(union(a, b)),
            (None, _) => self.0.clone_from(&other.0),
            (_, None) => {}
        }
    }
}

/// Merges two tries by pointwise maximum. It reuses `a` or `b` wherever the result equals one, so that later
/// unions can skip subtrees by comparing pointers.
fn union(a: &Rc<Node>, b: &Rc<Node>) -> Rc<Node> {
    if Rc::ptr_eq(a, b) {
        return a.clone();
    }
    let (a, b) = if a.bit >= b.bit { (a, b) } else { (b, a) };
    let node = |prefix, bit, children| Rc::new(Node { prefix, bit, content: Content::Children(children) });
    if !a.covers(b.prefix) {
        let bit = 1 << (a.prefix ^ b.prefix).ilog2();
        let children = if a.prefix & bit == 0 { [a, b] } else { [b, a] };
        return node(a.prefix & !(2 * bit - 1), bit, children.map(Rc::clone));
    }
    let children = match (&a.content, &b.content) {
        (Content::Time(x), Content::Time(y)) => return if x >= y { a.clone() } else { b.clone() },
        (Content::Children(x), Content::Children(y)) if a.bit == b.bit => [0, 1].map(|i| union(&x[i], &y[i])),
        (Content::Children(x), _) => {
            [0, 1].map(|i| if i == a.side(b.prefix) { union(&x[i], b) } else { x[i].clone() })
        }
        (Content::Time(_), Content::Children(_)) => unreachable!("`a` has the higher bit"),
    };
    let same = |old: &&Rc<Node>| match &old.content {
        Content::Children(old) => (0..2).all(|i| Rc::ptr_eq(&old[i], &children[i])),
        Content::Time(_) => false,
    };
    [a, b].into_iter().find(same).cloned().unwrap_or_else(|| node(a.prefix, a.bit, children))
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn agrees_with_a_dense_vector_clock() {
        const KEYS: usize = 200;
        let mut rng = StdRng::seed_from_u64(1);
        let key = |i: usize| (i as u64 / 8) << 40 | (i as u64 % 8 * 37);
        let mut clocks = vec![(Clock::default(), [0u32; KEYS]); 8];
        for _ in 0..3000 {
            let (other, dense_other) = clocks[rng.random_range(0..8)].clone();
            let (clock, dense) = &mut clocks[rng.random_range(0..8)];
            if rng.random_bool(0.8) {
                let (i, time) = (rng.random_range(0..KEYS), rng.random_range(0..1000));
                clock.raise(key(i), time);
                dense[i] = dense[i].max(time);
            } else {
                clock.join(&other);
                *dense = std::array::from_fn(|i| dense[i].max(dense_other[i]));
            }
            assert_eq!(std::array::from_fn(|i| clock.get(key(i))), *dense);
        }
    }
}
