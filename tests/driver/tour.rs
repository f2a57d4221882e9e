//! The "tour": one program that uses every part of the runtime, and checks every value that it reads. Other
//! tests run it on each imitated machine, and with each of its driver calls failing in turn.

use super::*;

/// A gather whose bounds check cannot be removed, so that its launches need a fault record.
#[kernel]
fn pick(xs: Pull<f32>, indices: Pull<u32>) -> Push<f32> {
    indices.map(|index| xs[index as usize]).push()
}

pub fn tour(driver: &StandIn) -> Result<()> {
    /// Makes a call that borrows host memory, and asserts that no copy of that memory is still in flight when
    /// the call returns, even with an error.
    macro_rules! borrowing {
        ($call:expr) => {{
            let result = $call;
            assert!(
                !driver.pageable_copy_in_flight() || result.as_ref().is_err_and(is_sticky),
                stringify!($call)
            );
            result?
        }};
    }
    // The tour runs a thousand times, and the optional passes would take most of that time.
    let cuda = builder(driver).device(0).setting("PITCHSTONE_PASSES", "required").build()?;
    let (saxpy, pick) = (cuda.capture(64, saxpy)?, cuda.capture(64, pick)?);

    let xs = borrowing!(cuda.copy_in(&[1.0f32, 2.0, 3.0]));
    let mut ys = cuda.device_pool()?.filled(3, 10.0f32)?;
    let mut out = cuda.pinned_pool(Location::Host)?.vector::<f32>(3)?;
    launch!(out <== saxpy <> 2.0 <> xs <> ys)?;
    assert_eq!(borrowing!(out.copy_out()), [12.0, 14.0, 16.0]);

    let managed = cuda.managed_pool(ManagedPoolOptions::new())?;
    let mut indices = managed.vector::<u32>(2)?;
    borrowing!(indices.copy_from(&[1, 0]));
    if cuda.capabilities().concurrent_managed_access {
        borrowing!(indices.as_mut_slice())[0] = 2;
    } else {
        indices.slice_mut(..1)?.fill(2)?;
    }
    if cuda.capabilities().location_advice {
        indices.advise(Advice::ReadMostly)?;
        indices.prefetch(Location::Device(0))?;
    }
    let stream = cuda.stream()?;
    let start = stream.event()?;
    let picked = stream.run(|| pick.call((&out, &indices)))?;
    drop(out);
    let mut staging = cuda.host_vector::<f32>(2, Placement::default())?;
    staging.copy_from_async(&picked)?;
    assert_eq!(*borrowing!(staging.as_slice()), [16.0, 12.0]);
    borrowing!(stream.event()?.duration_since(&start));

    let mut uniform = cuda.uniform([1u64; 3])?;
    borrowing!(uniform.set([2; 3]));
    assert_eq!(borrowing!(uniform.get()), [2; 3]);
    let mut wide = [0.0; 2];
    borrowing!(cuda.filled(2, 1.5f64)?.copy_to(&mut wide));
    assert_eq!(wide, [1.5; 2]);
    let mut arena = Arena::new();
    let slot = arena.declare::<f32>(2, 0..1)?;
    let memory = cuda.vector(arena.size())?;
    let mut part = arena.bind(memory)?.vector(slot)?;

    let graph = cuda.record(|| {
        ys.fill(1.0)?;
        let sums = saxpy.call((3.0, &xs, &ys))?;
        pick.launch((&sums, &indices), &mut part)
    })?;
    drop((indices, pick));
    stream.run(|| graph.launch())?;
    assert_eq!(borrowing!(part.copy_out()), [10.0, 4.0]);

    if cuda.capabilities().textures {
        let texture = borrowing!(cuda.texture_2d(2, 2, &[1.0f32, 2.0, 3.0, 4.0], Sampler::new()));
        assert_eq!(borrowing!(texture.copy_out()), [1.0, 2.0, 3.0, 4.0]);
    }

    // Open a second `Cuda`, on another GPU if the machine has one.
    let other = builder(driver).device(u32::from(cuda.properties().numa_node == Some(1))).build()?;
    let mut far = other.vector::<f32>(3)?;
    borrowing!(far.copy_from_async(&xs));
    drop(xs);
    assert_eq!(borrowing!(far.peek(1..)), [2.0, 3.0]);

    managed.trim(0)?;
    managed.stats()?;
    cuda.sync()
}

pub fn is_sticky(error: &Error) -> bool {
    error.driver_code() == Some(700)
}

#[test]
fn it_runs_on_every_machine_and_leaves_nothing() {
    use Pose::*;
    let Some(_) = nvcc_for_test() else { return };
    let lacking = [Cuda13, TwoGpus, MixedGpus, Cuda12_4, Cuda12_0, NoConcurrentAccess, NoPools, NoNuma];
    for pose in lacking.into_iter().chain([Integrated, NoHints, NoManagedPools, NoAddressSpace, Container]) {
        let driver = StandIn::new(pose);
        tour(&driver).unwrap_or_else(|error| panic!("{pose:?}: {error}: {:?}", driver.violations()));
        assert_nothing_live(&driver);
    }
}
