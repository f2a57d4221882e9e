//! Tests of where a kernel's panic is reported, and of the vectors that it poisons. A vector is poisoned if
//! its contents derive from a launch that panicked, and reading it is then an error.

use super::*;

struct Rig {
    cuda: Cuda,
    look_up: LookUp,
    table: CUDAVector<u32>,
}

impl Rig {
    fn new() -> Result<Rig> {
        let cuda = Cuda::new()?;
        Ok(Rig { look_up: cuda.capture(64, look_up)?, table: cuda.copy_in(&[10, 11, 12])?, cuda })
    }

    /// Queues a launch that reads `table[index]`, and so panics if `index` is 3 or more. Does not wait for
    /// it.
    fn element(&self, index: u32) -> Result<CUDAVector<u32>> {
        self.look_up.call((&self.table, &self.cuda.filled(2, index)?))
    }
}

#[track_caller]
fn assert_panic<T: Debug>(outcome: Result<T>, index: u32) {
    assert_fails(outcome, ErrorKind::Panic, &format!("index is {index}"));
}

#[test]
fn a_panic_comes_back_once_and_the_device_stays_usable() -> Result<()> {
    let rig = Rig::new()?;
    let (_first, _second) = (rig.element(77)?, rig.element(78)?);
    let place = format!("host/mod.rs:{LOOK_UP_LINE}:");
    let message = rig.cuda.sync().unwrap_err().to_string();
    assert!(["look_up", &place, "77"].iter().all(|words| message.contains(words)), "{message}");
    rig.cuda.sync()?;
    assert_eq!(rig.element(2)?.copy_out()?, [12, 12]);
    Ok(())
}

#[test]
fn poison_reaches_exactly_what_was_computed_from_the_panic() -> Result<()> {
    let rig = Rig::new()?;
    let add = rig.cuda.capture(64, add)?;
    let before = rig.element(0)?;
    let (bad, other_bad, after) = (rig.element(5)?, rig.element(6)?, rig.element(1)?);
    let (derived, mut copied) = (add.call((1, &bad))?, rig.cuda.vector(3)?);
    copied.slice_mut(1..)?.copy_from_async(&derived)?;
    // This vector depends on launches from before and after the panics, but on neither launch that panicked.
    let clean = rig.look_up.call((&before, &add.call((0u32.wrapping_sub(11), &after))?))?;

    assert_panic(clean.copy_out(), 5);
    assert_eq!((clean.copy_out()?, rig.table.copy_out()?), (vec![10, 10], vec![10, 11, 12]));
    for _ in 0..2 {
        assert_panic(bad.copy_out(), 5);
        assert_panic(other_bad.peek(..1), 6);
        assert_panic(derived.copy_out(), 5);
        assert_panic(copied.copy_out(), 5);
        assert_panic(add.call((1, &derived))?.copy_out(), 5);
    }
    std::thread::scope(|scope| scope.spawn(|| assert_panic(derived.copy_out(), 5)).join().unwrap());
    rig.cuda.sync()
}

#[test]
fn only_overwriting_all_of_a_vector_ends_its_poison() -> Result<()> {
    let rig = Rig::new()?;
    let (add, good) = (rig.cuda.capture(64, add)?, rig.cuda.filled(2, 4)?);
    type Overwrite<'a> = &'a dyn Fn(&mut CUDASliceMut<u32>) -> Result<()>;
    let overwrites: [Overwrite; 4] = [
        &|part| part.fill(4),
        &|part| part.copy_from(&[4, 4][..part.len()]),
        &|part| part.copy_from_async(&good.slice(..part.len())?),
        &|part| launch!(part <== add <> 0 <> good.slice(..part.len())?),
    ];
    for overwrite in overwrites {
        // `unknown` is overwritten before the host has seen its panic, and `known` afterwards.
        let (mut known, mut unknown) = (rig.element(3)?, rig.element(4)?);
        overwrite(&mut unknown.slice_mut(..)?)?;
        assert_panic(rig.cuda.sync(), 3);
        overwrite(&mut known.slice_mut(1..)?)?;
        assert_panic(known.copy_out(), 3);
        overwrite(&mut known.slice_mut(..)?)?;
        assert_eq!((known.copy_out()?, unknown.copy_out()?), (vec![4, 4], vec![4, 4]));
    }
    Ok(())
}

#[test]
fn a_mutable_is_poisoned_and_later_launches_do_not_cure_it() -> Result<()> {
    let cuda = Cuda::new()?;
    let (count_into, mut totals) = (cuda.capture(64, count_into)?, cuda.vector(2)?);
    exec!(count_into <:> totals <> cuda.filled(1, 2)?)?;
    assert_panic(cuda.sync(), 2);
    exec!(count_into <:> totals <> cuda.filled(1, 0)?)?;
    assert_panic(totals.copy_out(), 2);
    Ok(())
}

#[test]
fn each_stream_reports_its_own_panics_and_poison_crosses_them() -> Result<()> {
    let rig = Rig::new()?;
    let (add, one, two) = (rig.cuda.capture(64, add)?, rig.cuda.stream()?, rig.cuda.stream()?);
    let (early, bad) = (one.event()?, one.run(|| rig.element(9))?);
    let (late, derived) = (one.event()?, two.run(|| add.call((1, &bad)))?);
    two.sync()?;
    assert_panic(derived.copy_out(), 9);
    early.sync()?;
    assert_panic(late.sync(), 9);
    one.sync()?;

    // A dropped stream's panic is not lost, and is not reported by the next stream to be created.
    drop(one.run(|| rig.element(8))?);
    drop(one);
    rig.cuda.stream()?.sync()?;
    assert_panic(rig.cuda.sync(), 8);
    Ok(())
}

#[test]
fn poison_crosses_to_the_host_and_to_another_device() -> Result<()> {
    let rig = Rig::new()?;
    let (bad, mut staged) = (rig.element(7)?, rig.cuda.host_vector(2, Placement::Local)?);
    let mut far = Cuda::new()?.vector(2)?;
    staged.copy_from_async(&bad)?;
    assert_panic(far.copy_from_async(&bad).and_then(|()| far.copy_out()), 7);
    for _ in 0..2 {
        assert_panic(staged.as_slice(), 7);
    }
    Ok(())
}

#[test]
fn one_panic_among_thousands_of_queued_launches_is_pinned_on_its_own_output() -> Result<()> {
    let rig = Rig::new()?;
    // Queue more than twice as many launches as the runtime has fault records.
    let outputs =
        (0..2200).map(|i| rig.element(if i == 40 { 40 } else { i % 3 })).collect::<Result<Vec<_>>>()?;
    assert_panic(rig.cuda.sync(), 40);
    for (i, output) in (0..).zip(&outputs) {
        match i {
            40 => assert_panic(output.copy_out(), 40),
            _ => assert_eq!(output.copy_out()?, [10 + i % 3; 2]),
        }
    }
    Ok(())
}

#[test]
fn a_reduction_queued_behind_one_that_panics_is_right() -> Result<()> {
    let rig = Rig::new()?;
    let sum_of = rig.cuda.capture(64, sum_of)?;
    let (good, mut bad) = (rig.cuda.filled(20_000, 2)?, rig.cuda.filled(20_000, 2)?);
    bad.slice_mut(..1)?.fill(3)?;
    let sums = [&good, &bad, &good, &good].map(|indices| sum_of.call((&rig.table, indices)).unwrap());
    assert_panic(rig.cuda.sync(), 3);
    assert_panic(sums[1].copy_out(), 3);
    for sum in [&sums[0], &sums[2], &sums[3], &sum_of.call((&rig.table, &good))?] {
        assert_eq!(sum.copy_out()?, [12 * 20_000]);
    }
    Ok(())
}

#[test]
fn with_cuda_returns_a_panic_that_nothing_waited_for() {
    let outcome =
        with_cuda(|cuda| exec!(cuda.capture(64, count_into)? <:> cuda.vector(1)? <> cuda.filled(1, 6)?));
    assert_panic(outcome, 6);
}

#[test]
fn what_the_simulator_catches_comes_back_as_a_panic_does() -> Result<()> {
    let cuda = Cuda::simulator()?;
    let scatter = cuda.capture(32, kernel_fn!(|to: Pull<u32>| to.scatter(to.len(), |_, x| x as usize)))?;
    let collided = scatter.call((&cuda.copy_in(&[1, 1])?,))?;
    assert_fails(cuda.sync(), ErrorKind::Panic, "collision");
    assert_fails(collided.copy_out(), ErrorKind::Panic, "collision");
    assert_eq!(scatter.call((&cuda.copy_in(&[1, 0])?,))?.copy_out()?, [0, 1]);
    Ok(())
}
