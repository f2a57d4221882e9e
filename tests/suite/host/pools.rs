//! Tests of memory pools, preferred locations and managed memory.

use LocationType::{Device, Host, HostNuma};

use super::*;

fn options(kind: Option<LocationType>, number: Option<i32>) -> ManagedPoolOptions {
    let options =
        kind.into_iter().fold(ManagedPoolOptions::new(), ManagedPoolOptions::preferred_location_type);
    number.into_iter().fold(options, ManagedPoolOptions::preferred_location)
}

/// Runs a kernel that reads and writes memory from `pool`, checks its result, and returns the output vector.
fn exercise(cuda: &Cuda, pool: &Pool) -> Result<CUDAVector<u32>> {
    let data = random_vec(3000);
    let mut out = pool.vector(data.len())?;
    launch!(out <== cuda.capture(64, add)? <> 2 <> pool.copy_in(&data)?)?;
    assert_eq!(out.copy_out()?, plus(2, &data), "{pool:?}");
    Ok(out)
}

#[test]
fn managed_pools_resolve_every_row_of_the_table() -> Result<()> {
    let cuda = Cuda::new()?;
    let mut rows = vec![
        (options(None, None), None),
        (options(None, Some(-1)), Some(Location::Host)),
        (options(None, Some(0)), Some(Location::Device(0))),
        (options(Some(Device), Some(0)), Some(Location::Device(0))),
        (options(Some(Host), None), Some(Location::Host)),
        (options(Some(HostNuma), Some(0)), Some(Location::HostNuma(0))),
    ];
    rows.extend(
        cuda.properties()
            .numa_node
            .map(|node| (options(Some(HostNuma), None), Some(Location::HostNuma(node)))),
    );
    for (options, expected) in rows {
        let pool = cuda.managed_pool(options)?;
        assert_eq!((pool.kind(), pool.preferred_location()), (PoolKind::Managed, expected), "{options:?}");
        exercise(&cuda, &pool)?;
        if let Some(location) = expected {
            assert_eq!(cuda.managed_pool(location)?.preferred_location(), expected);
        }
    }
    Ok(())
}

#[test]
fn every_other_managed_location_says_what_to_write() -> Result<()> {
    let cuda = Cuda::new()?;
    for (options, words) in [
        (options(None, Some(-2)), "or -1 for the host"),
        (options(Some(Device), None), "add `preferred_location(n)`"),
        (options(Some(Device), Some(-1)), "for the host, use `LocationType::Host`"),
        (options(Some(Host), Some(-1)), "takes no number"),
        (options(Some(Host), Some(0)), "takes no number"),
        (options(Some(HostNuma), Some(-1)), "leave it unset for the node nearest"),
        (options(None, Some(99)), "there is no device 99"),
        (options(Some(HostNuma), Some(9999)), "there is no NUMA node 9999"),
        (Location::Device(u32::MAX).into(), "there is no device 4294967295"),
    ] {
        assert_fails(cuda.managed_pool(options), ErrorKind::InvalidInput, words);
    }
    Ok(())
}

#[test]
fn locations_parse_ignoring_case_and_outer_spaces() -> Result<()> {
    for (text, location) in [
        (" Device:1 ", Location::Device(1)),
        ("HOST", Location::Host),
        ("host_numa:3", Location::HostNuma(3)),
    ] {
        assert_eq!(text.parse::<Location>()?, location);
        assert_eq!(location.to_string(), text.trim().to_lowercase());
    }
    for (text, kind) in
        [("Device", Device), ("\thost\n", Host), ("Host_Numa", HostNuma), ("HostNuma", HostNuma)]
    {
        assert_eq!(text.parse::<LocationType>()?, kind);
    }
    for text in ["", "gpu:0", "device", "device:-1", "device:0:0", "host:0", "host_numa", "host_numa:x"] {
        assert_fails(text.parse::<Location>(), ErrorKind::InvalidInput, "device:N, host or host_numa:N");
    }
    assert_fails("device:0".parse::<LocationType>(), ErrorKind::InvalidInput, "device, host or host_numa");
    Ok(())
}

#[test]
fn the_default_pool_is_managed_and_prefers_its_device() -> Result<()> {
    let cuda = Cuda::builder().setting("PITCHSTONE_MEMORY", "").build()?;
    let expected = if cuda.capabilities().managed_pools { PoolKind::Managed } else { PoolKind::Device };
    let here = Location::Device(cuda.properties().ordinal);
    assert_eq!((cuda.pool().kind(), cuda.pool().preferred_location()), (expected, Some(here)));
    assert_eq!(cuda.vector::<u8>(1)?.pool().kind(), expected);
    Ok(())
}

#[test]
fn the_host_borrows_managed_memory_in_place_between_launches() -> Result<()> {
    let cuda = Cuda::builder().memory(PoolKind::Managed).build()?;
    let (add, stream) = (cuda.capture(64, add)?, cuda.stream()?);
    let (mut xs, mut out) = (cuda.vector(5000)?, cuda.vector(5000)?);
    xs.as_mut_slice()?.fill(1);
    stream.run(|| launch!(out <== add <> 1 <> xs))?;
    // This write must wait for the launch that reads `xs`.
    xs.slice_mut(1..)?.as_mut_slice()?.fill(50);
    assert_eq!(*out.as_slice()?, [2; 5000]);
    assert_eq!(*add.call((1, &xs))?.slice(..2)?.as_slice()?, [2, 51]);
    assert_eq!(*cuda.vector::<u64>(0)?.as_mut_slice()?, []);
    Ok(())
}

#[test]
fn hints_on_managed_memory_change_no_value() -> Result<()> {
    let cuda = Cuda::builder().memory(PoolKind::Managed).build()?;
    let (xs, here) = (cuda.filled(3000, 1)?, Location::Device(cuda.properties().ordinal));
    for location in [Location::Host, Location::HostNuma(0), here] {
        xs.advise(Advice::PreferredLocation(location))?;
        xs.slice(5..)?.prefetch(location)?;
        xs.slice(..0)?.prefetch(location)?;
    }
    let undone = [Advice::UnsetReadMostly, Advice::UnsetAccessedBy(here), Advice::UnsetPreferredLocation];
    for advice in [Advice::ReadMostly, Advice::AccessedBy(here)].into_iter().chain(undone) {
        xs.advise(advice)?;
        xs.slice(..0)?.advise(advice)?;
    }
    assert_fails(xs.prefetch(Location::Device(99)), ErrorKind::InvalidInput, "no device 99");
    assert_fails(xs.advise(Advice::AccessedBy(Location::HostNuma(0))), ErrorKind::InvalidInput, "NUMA node");
    assert_eq!(cuda.capture(64, add)?.call((1, &xs))?.copy_out()?, [2; 3000]);
    Ok(())
}

#[test]
fn huge_managed_vectors_may_oversubscribe_only_when_asked_to() -> Result<()> {
    const GIB: usize = 1 << 30;
    let cuda = Cuda::simulator()?;
    let (pool, other) =
        (cuda.managed_pool(Location::Device(0))?, cuda.managed_pool(ManagedPoolOptions::new())?);
    let five = pool.vector::<u8>(5 * GIB)?;
    assert_fails(pool.vector::<u8>(4 * GIB), ErrorKind::OutOfMemory, "oversubscribe(true)");
    assert_fails(other.vector::<u8>(4 * GIB), ErrorKind::OutOfMemory, "oversubscribe(true)");
    drop(five);
    let on_device = cuda.device_pool()?.vector::<u8>(5 * GIB)?;
    assert_fails(pool.vector::<u8>(4 * GIB), ErrorKind::OutOfMemory, "oversubscribe(true)");
    drop(on_device);
    other.vector::<u8>(4 * GIB)?;

    let roomy = cuda.managed_pool(ManagedPoolOptions::new().oversubscribe(true))?;
    assert_eq!(roomy.vector::<u8>(9 * GIB)?.peek(9 * GIB - 1..)?, [0]);
    Ok(())
}

#[test]
fn device_memory_is_out_of_the_host_s_reach_and_takes_no_hints() -> Result<()> {
    let cuda = Cuda::new()?;
    let xs = exercise(&cuda, &cuda.device_pool()?)?;
    assert_eq!(xs.pool().kind(), PoolKind::Device);
    assert_fails(xs.as_slice(), ErrorKind::InvalidInput, "use `copy_out`");
    assert_fails(xs.prefetch(Location::Host), ErrorKind::InvalidInput, "only managed memory");
    assert_fails(xs.advise(Advice::ReadMostly), ErrorKind::InvalidInput, "only managed memory");
    Ok(())
}

#[test]
fn pinned_pools_serve_kernels_and_the_host() -> Result<()> {
    let cuda = Cuda::new()?;
    for location in [Location::Host, Location::HostNuma(0)] {
        let pool = cuda.pinned_pool(location)?;
        assert_eq!((pool.kind(), pool.preferred_location()), (PoolKind::Pinned, Some(location)));
        let out = exercise(&cuda, &pool)?;
        assert_eq!(*out.as_slice()?, out.copy_out()?);
        assert_eq!(*pool.filled(2, 7u8)?.as_slice()?, [7, 7]);
    }
    assert_fails(cuda.pinned_pool(Location::Device(0)), ErrorKind::InvalidInput, "`Location::Host`");
    assert_fails(cuda.pinned_pool(Location::HostNuma(9999)), ErrorKind::InvalidInput, "no NUMA node 9999");
    Ok(())
}

#[test]
fn statistics_follow_use_trimming_and_the_threshold() -> Result<()> {
    const MIB: u64 = 1 << 20;
    let cuda = Cuda::new()?;
    // The second pool is always implemented by Pitchstone, never by the driver.
    for pool in [cuda.device_pool()?, cuda.host_vector::<u8>(0, Placement::Local)?.pool().clone()] {
        let stats = || cuda.sync().and_then(|()| pool.stats());
        let (first, second) = (pool.vector::<u8>(MIB as usize)?, pool.vector::<u16>(MIB as usize)?);
        drop(second);
        let kept = stats()?;
        assert_eq!((kept.used, kept.peak_used), (MIB, 3 * MIB));
        assert!(kept.reserved >= 3 * MIB && kept.peak_reserved == kept.reserved, "{kept:?}");

        pool.trim(kept.reserved as usize)?;
        assert_eq!(stats()?, kept);
        drop(first);
        pool.trim(0)?;
        let trimmed = stats()?;
        assert_eq!((trimmed.used, trimmed.reserved, trimmed.peak_reserved), (0, 0, kept.reserved));

        pool.set_release_threshold(0)?;
        drop(pool.vector::<u8>(MIB as usize)?);
        assert_eq!(stats()?.reserved, 0);
    }
    Ok(())
}

#[test]
fn a_pool_stays_flat_while_vectors_come_and_go() -> Result<()> {
    let cuda = Cuda::new()?;
    let cycles = |count| (0..count).try_for_each(|i| cuda.vector::<u32>(100 + i % 7).map(drop));
    cycles(7)?;
    cuda.sync()?;
    let before = cuda.pool().stats()?;
    cycles(5000)?;
    cuda.sync()?;
    assert_eq!((cuda.pool().stats()?.used, cuda.pool().stats()?.peak_reserved), (0, before.peak_reserved));
    Ok(())
}
