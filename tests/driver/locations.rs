//! Checks that a managed pool's preferred location reaches the driver correctly.

use LocationType as Type;

use super::*;

/// One case: the location type and number in the options, the location that the driver must receive, and the
/// result of `Pool::preferred_location`.
type Row = (Option<Type>, Option<i32>, (u32, i32), Option<Location>);

/// The cases for GPU 0 of the stand-in's machine with two GPUs. That GPU is nearest to NUMA node 1.
const TABLE: [Row; 9] = [
    (None, None, (NONE, 0), None),
    (None, Some(-1), (HOST, 0), Some(Location::Host)),
    (None, Some(0), (DEVICE, 0), Some(Location::Device(0))),
    (None, Some(1), (DEVICE, 1), Some(Location::Device(1))),
    (Some(Type::Device), Some(1), (DEVICE, 1), Some(Location::Device(1))),
    (Some(Type::Host), None, (HOST, 0), Some(Location::Host)),
    (Some(Type::HostNuma), Some(0), (HOST_NUMA, 0), Some(Location::HostNuma(0))),
    (Some(Type::HostNuma), Some(1), (HOST_NUMA, 1), Some(Location::HostNuma(1))),
    (Some(Type::HostNuma), None, (HOST_NUMA, 1), Some(Location::HostNuma(1))),
];

fn options(kind: Option<Type>, number: Option<i32>) -> ManagedPoolOptions {
    let options = ManagedPoolOptions::new();
    let options = kind.map_or(options, |kind| options.preferred_location_type(kind));
    number.map_or(options, |number| options.preferred_location(number))
}

#[test]
fn each_row_of_the_table_reaches_the_driver() {
    let driver = StandIn::new(Pose::TwoGpus);
    let cuda = open(&driver, 0);
    for (kind, number, location, query) in TABLE {
        driver.report();
        let pool = cuda.managed_pool(options(kind, number)).unwrap();
        assert_eq!(pool.preferred_location(), query);
        let created =
            [Received::Pool { allocation_type: MANAGED, location }, Received::ReleaseThreshold(u64::MAX)];
        assert_eq!(driver.report().received, created, "{kind:?} {number:?}");

        assert_eq!(pool.copy_in(&[1u32, 2, 3]).unwrap().copy_out().unwrap(), [1, 2, 3]);
        let prefetch = query.map(|_| Received::Prefetch { location, bytes: 12 });
        assert_eq!(driver.report().received, Vec::from_iter(prefetch), "{kind:?} {number:?}");
    }
}

#[test]
fn the_default_pool_and_the_automatic_node_follow_the_device() {
    let driver = StandIn::new(Pose::TwoGpus);
    for (ordinal, node) in [(0, 1), (1, 0)] {
        let cuda = open(&driver, ordinal);
        assert_eq!(
            driver.report().received[0],
            Received::Pool { allocation_type: MANAGED, location: (DEVICE, ordinal as i32) }
        );
        let pool = cuda.managed_pool(options(Some(Type::HostNuma), None)).unwrap();
        assert_eq!(
            driver.report().received[0],
            Received::Pool { allocation_type: MANAGED, location: (HOST_NUMA, node) }
        );
        assert_eq!(pool.preferred_location(), Some(Location::HostNuma(node as u32)));
    }
}

#[test]
fn a_bad_location_never_reaches_the_driver() {
    let driver = StandIn::new(Pose::TwoGpus);
    let cuda = open(&driver, 0);
    let vector = cuda.vector::<u8>(1).unwrap();
    driver.report();
    let bad = [
        (None, Some(-2), "-1 for the host"),
        (None, Some(2), "no device 2"),
        (Some(Type::Device), None, "needs a device's number"),
        (Some(Type::Device), Some(-1), "0 or more"),
        (Some(Type::Device), Some(i32::MAX), "no device"),
        (Some(Type::Host), Some(-1), "takes no number"),
        (Some(Type::Host), Some(0), "takes no number"),
        (Some(Type::HostNuma), Some(-1), "0 or more"),
        (Some(Type::HostNuma), Some(5000), "no NUMA node 5000"),
    ];
    for (kind, number, words) in bad {
        assert_error(cuda.managed_pool(options(kind, number)), ErrorKind::InvalidInput, &[words]);
    }
    // As an `i32`, `u32::MAX` is -1, which the older entry points take to mean the host.
    for location in [Location::Device(u32::MAX), Location::HostNuma(u32::MAX)] {
        assert_error(cuda.managed_pool(location), ErrorKind::InvalidInput, &["there is no"]);
        assert_error(vector.prefetch(location), ErrorKind::InvalidInput, &["there is no"]);
        assert_error(
            vector.advise(Advice::PreferredLocation(location)),
            ErrorKind::InvalidInput,
            &["there is no"],
        );
    }
    assert!(vector.advise(Advice::AccessedBy(Location::HostNuma(0))).is_err());
    assert_eq!(driver.report().received, []);
}

#[test]
fn each_kind_of_advice_has_its_number_in_cuda_h() {
    let driver = StandIn::new(Pose::TwoGpus);
    let vector = open(&driver, 0).vector::<u32>(100).unwrap();
    let kinds = [
        (Advice::ReadMostly, 1, (HOST, 0)),
        (Advice::UnsetReadMostly, 2, (HOST, 0)),
        (Advice::PreferredLocation(Location::HostNuma(1)), 3, (HOST_NUMA, 1)),
        (Advice::UnsetPreferredLocation, 4, (HOST, 0)),
        (Advice::AccessedBy(Location::Device(1)), 5, (DEVICE, 1)),
        (Advice::UnsetAccessedBy(Location::Host), 6, (HOST, 0)),
    ];
    driver.report();
    for (kind, advice, location) in kinds {
        vector.slice(10..30).unwrap().advise(kind).unwrap();
        assert_eq!(driver.report().received, [Received::Advice { advice, location, bytes: 80 }]);
    }
}

#[test]
fn device_and_pinned_pools_are_asked_for_as_such() {
    let driver = StandIn::new(Pose::TwoGpus);
    let cuda = open(&driver, 1);
    let access = Received::PoolAccess { location: (DEVICE, 1), flags: 3 };
    for (place, location) in [
        (None, (DEVICE, 1)),
        (Some(Location::Host), (HOST, 0)),
        (Some(Location::HostNuma(0)), (HOST_NUMA, 0)),
    ] {
        driver.report();
        let pool = place.map_or_else(|| cuda.device_pool(), |place| cuda.pinned_pool(place)).unwrap();
        let received = driver.report().received;
        assert_eq!(received[0], Received::Pool { allocation_type: PINNED, location });
        assert_eq!(received.contains(&access), place.is_some());
        assert_eq!(pool.filled(3, 7u16).unwrap().copy_out().unwrap(), [7; 3]);
    }
}

#[test]
fn on_cuda_12_the_table_holds_through_advice() {
    const SET_PREFERRED_LOCATION: u32 = 3;
    // These machines have one GPU, which is nearest to node 0.
    let rows = TABLE.into_iter().filter(|(_, number, ..)| *number != Some(1)).map(|row| match row {
        (kind @ Some(Type::HostNuma), None, ..) => (kind, None, (HOST_NUMA, 0), Some(Location::HostNuma(0))),
        row => row,
    });
    for pose in [Pose::Cuda12_4, Pose::Cuda12_0] {
        let driver = StandIn::new(pose);
        let cuda = open(&driver, 0);
        for (kind, number, location, query) in rows.clone() {
            driver.report();
            let pool = cuda.managed_pool(options(kind, number));
            if (pose, location.0) == (Pose::Cuda12_0, HOST_NUMA) {
                assert!(pool.is_err_and(|error| error.to_string().contains("NUMA node")));
                continue;
            }
            let pool = pool.unwrap();
            assert_eq!(
                (pool.kind(), pool.preferred_location(), pool.is_native()),
                (PoolKind::Managed, query, false)
            );
            assert_eq!(*pool.copy_in(&[1u32, 2, 3]).unwrap().as_slice().unwrap(), [1, 2, 3]);

            let report = driver.report();
            let advised = report.received.iter().filter_map(|received| match *received {
                Received::Advice { advice: SET_PREFERRED_LOCATION, location, .. } => Some(location),
                _ => None,
            });
            assert_eq!(
                advised.collect::<Vec<_>>(),
                Vec::from_iter(query.map(|_| location)),
                "{kind:?} {number:?}"
            );
            assert_eq!(
                report.received.contains(&Received::Prefetch { location, bytes: 12 }),
                query.is_some()
            );
            assert_eq!((report.count("cuMemAllocManaged"), report.count("cuMemPoolCreate")), (1, 0));
        }
    }
}
