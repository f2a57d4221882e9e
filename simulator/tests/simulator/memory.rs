//! Allocation, copies and fills, called from the host.

use pitchstone_simulator::{AllocationKind, Error, Memory, POISON, device};
use rand::prelude::*;

use crate::host::{download, upload};

#[test]
fn fresh_memory_is_aligned_and_poisoned() {
    let memory = Memory::new();
    for bytes in [4, 1000, 1 << 20] {
        for address in [memory.allocate(bytes).unwrap(), memory.allocate_host(bytes).unwrap()] {
            assert_eq!(address % device::ALIGNMENT, 0);
            assert!(download::<u32>(&memory, address, bytes as usize / 4).iter().all(|&word| word == POISON));
        }
    }
}

#[test]
fn the_whole_device_can_be_allocated_and_filled_without_touching_it() {
    let memory = Memory::new();
    let all = memory.allocate(device::MEMORY_BYTES).unwrap();
    assert_eq!(memory.allocate(1), Err(Error::OutOfMemory { requested: 1, free: 0 }));
    memory.fill(all, &7u32.to_le_bytes(), device::MEMORY_BYTES / 4).unwrap();
    memory.write(all + (5 << 30), &9u32.to_le_bytes()).unwrap();
    assert_eq!(download::<u32>(&memory, all + (5 << 30) - 4, 3), [7, 9, 7]);
    memory.free(all).unwrap();
    assert_eq!(memory.used(), 0);

    let managed = memory.allocate_host(5 << 30).unwrap();
    memory.write(managed + (9 << 29), &[1; 8]).unwrap();
    memory.fill(managed, &[0], 5 << 30).unwrap();
    assert_eq!(download::<u64>(&memory, managed + (9 << 29), 1), [0]);
}

#[test]
fn writes_fills_and_overlapping_copies_agree_with_a_vec() {
    const LEN: usize = 300_000;
    let (memory, mut rng) = (Memory::new(), StdRng::seed_from_u64(0));
    for base in [memory.allocate(LEN as u64).unwrap(), memory.allocate_host(LEN as u64).unwrap()] {
        let mut model = POISON.to_le_bytes().repeat(LEN / 4);
        for _ in 0..60 {
            let pattern: Vec<u8> = (0..rng.random_range(1..=8)).map(|_| rng.random()).collect();
            let count = rng.random_range(0..LEN / pattern.len());
            let len = count * pattern.len();
            let [to, from] = [0; 2].map(|_| rng.random_range(0..=LEN - len));
            match rng.random_range(0..3) {
                0 => {
                    memory.copy(base + to as u64, base + from as u64, len as u64).unwrap();
                    model.copy_within(from..from + len, to);
                    continue;
                }
                1 => memory.fill(base + to as u64, &pattern, count as u64).unwrap(),
                _ => memory.write(base + to as u64, &pattern.repeat(count)).unwrap(),
            }
            model[to..to + len].copy_from_slice(&pattern.repeat(count));
        }
        assert!(download::<u8>(&memory, base, LEN) == model);
    }
}

#[test]
fn a_range_outside_an_allocation_is_refused() {
    let memory = Memory::new();
    let address = upload(&memory, &[1u8; 100]);
    let refused = |result| matches!(result, Err(Error::InvalidValue(_)));
    assert!(refused(memory.write(address + 99, &[0; 2])));
    assert!(refused(memory.fill(address, &[0; 4], u64::MAX)));
    assert!(refused(memory.copy(address, address - 1, 4)));
    assert!(refused(memory.free(address + 1)));
    assert_eq!(download::<u8>(&memory, address, 100), [1; 100]);
    memory.free(address).unwrap();
    assert!(refused(memory.read(address, &mut [0])));
    assert!(refused(memory.allocate(0).map(drop)));
}

#[test]
fn the_host_shares_host_addressable_and_registered_memory() {
    let memory = Memory::new();
    let managed = memory.allocate_host(16).unwrap();
    // SAFETY: the address is a host pointer to 16 aligned bytes.
    unsafe { std::ptr::with_exposed_provenance_mut::<[u32; 4]>(managed as usize).write([1, 2, 3, 4]) };

    #[repr(align(16))]
    struct Own([u32; 4]);
    let mut own = Own([0; 4]);
    let pointer = own.0.as_mut_ptr().cast::<u8>();
    // SAFETY: `own` is left alone until the registration ends.
    let [lent, again] = unsafe { [memory.register(pointer, 16), memory.register(pointer, 8)] };
    let lent = lent.unwrap();
    assert!(again.is_err());
    assert_eq!(memory.allocation(lent + 15).unwrap().kind, AllocationKind::Registered);
    memory.copy(lent, managed, 16).unwrap();
    memory.free(lent).unwrap();
    assert_eq!(own.0, [1, 2, 3, 4]);
}
