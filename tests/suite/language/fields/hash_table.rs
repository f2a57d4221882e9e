//! A hash table with open addressing.

use std::collections::HashMap;

use pitchstone::prelude::*;

const EMPTY: u32 = u32::MAX;

#[kernel]
#[derive(Clone, Copy)]
struct Table {
    keys: Mutable<u32>,
    values: Mutable<u32>,
}

#[kernel]
fn hash(key: u32) -> usize {
    key.to_le_bytes().iter().fold(0x811c_9dc5u32, |h, &b| (h ^ u32::from(b)).wrapping_mul(16_777_619))
        as usize
}

#[kernel]
impl Table {
    fn probes(&self, key: u32) -> impl Iterator<Item = usize> {
        let (start, len) = (hash(key), self.keys.len());
        (0..len).map(move |i| (start + i) % len)
    }

    fn add(&self, key: u32, value: u32) -> bool {
        for slot in self.probes(key) {
            match self.keys.atomic_compare_exchange(slot, EMPTY, key) {
                old if old == EMPTY || old == key => {
                    self.values.atomic_add(slot, value);
                    return true;
                }
                _ => {}
            }
        }
        false
    }

    fn get(&self, key: u32) -> Option<u32> {
        let slot = self
            .probes(key)
            .take_while(|&slot| self.keys[slot] != EMPTY)
            .find(|&slot| self.keys[slot] == key)?;
        Some(self.values[slot])
    }
}

#[kernel]
fn insert(keys: Mutable<u32>, values: Mutable<u32>, pairs: Pull<(u32, u32)>) {
    let table = Table { keys, values };
    pairs.for_each(|(key, value)| assert!(table.add(key, value), "the table is full"));
}

#[kernel]
fn look_up(keys: Mutable<u32>, values: Mutable<u32>, wanted: Pull<u32>) -> Push<Option<u32>> {
    let table = Table { keys, values };
    wanted.map(|key| table.get(key)).push()
}

#[test]
fn a_hash_table_adds_and_finds() -> pitchstone::Result<()> {
    let pairs: Vec<_> = random_vec::<(u32, u32)>(500).into_iter().map(|(k, v)| (k % 200, v % 100)).collect();
    let cuda = Cuda::new()?;
    let (mut keys, mut values) = (cuda.filled(257, EMPTY)?, cuda.vector(257)?);
    cuda.capture(64, insert)?.exec((&mut keys, &mut values, &cuda.copy_in(&pairs)?))?;
    let wanted: Vec<u32> = (0..300).collect();
    let found = cuda.capture(64, look_up)?.call((&mut keys, &mut values, &cuda.copy_in(&wanted)?))?;
    let mut expected = HashMap::new();
    pairs.iter().for_each(|&(key, value)| *expected.entry(key).or_insert(0) += value);
    assert_eq!(found.copy_out()?, wanted.iter().map(|key| expected.get(key).copied()).collect::<Vec<_>>());
    Ok(())
}
