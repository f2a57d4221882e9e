//! Obsidian's scans (prefix sums): the Sklansky and Kogge-Stone networks in one block, then a scan with a
//! carry between chunks, and then a scan of a large array.

use pitchstone::prelude::*;

/// How many elements one block scans. The networks need a power of two.
const CHUNK: usize = 256;

/// The map `x -> scale * x + shift`. Composing such maps does not commute, so the checks catch a scan that
/// reorders its operands.
type Affine = (u32, u32);

const IDENTITY: Affine = (1, 0);

/// Composes two maps: `f` and then `g`.
#[kernel]
fn then(f: Affine, g: Affine) -> Affine {
    (g.0 * f.0, g.0 * f.1 + g.1)
}

/// Applies `stage(xs, d)` for d = 1, 2, 4 and so on below the length, and stores each stage's result.
#[kernel]
fn stages<T: Element>(mut xs: Pull<T>, stage: impl Fn(Pull<T>, usize) -> Push<T>) -> Pull<T> {
    #[unroll]
    for i in 0..xs.len().ilog2() {
        xs = stage(xs, 1 << i).compute();
    }
    xs
}

/// Scans by Sklansky's network. In each group of 2d elements, the last of the lower half is combined into
/// every element of the upper half. A thread takes one element.
#[kernel]
fn sklansky<T: Element>(xs: Pull<T>, op: impl Fn(T, T) -> T) -> Pull<T> {
    stages(xs, |xs, d| {
        xs.enumerate().map(|(j, x)| if j & d == 0 { x } else { op(xs[j / d * d - 1], x) }).push()
    })
}

/// Scans by Sklansky's network without a branch: a thread takes one element of each half.
#[kernel]
fn sklansky2<T: Element>(xs: Pull<T>, op: impl Fn(T, T) -> T) -> Pull<T> {
    stages(xs, |xs, d| {
        Push::from_fn(xs.len(), |out| {
            Pull::indices(xs.len() / 2).for_each(|t| {
                let (low, high) = (t + t / d * d, t + t / d * d + d);
                out.write(low, xs[low]);
                out.write(high, op(xs[high / d * d - 1], xs[high]));
            });
        })
    })
}

/// Scans as [`sklansky2`] does, after copying the input to shared memory so that the global loads are
/// coalesced.
#[kernel]
fn sklansky3<T: Element>(xs: Pull<T>, op: impl Fn(T, T) -> T) -> Pull<T> {
    sklansky2(xs.compute(), op)
}

/// Scans by the Kogge-Stone network, which combines each element with the one d before it. Chaining two
/// `Pull`s makes each thread test its index.
#[kernel]
fn kogge_stone<T: Element>(xs: Pull<T>, op: impl Fn(T, T) -> T) -> Pull<T> {
    stages(xs, |xs, d| xs.take(d).chain(xs.take(xs.len() - d).zip_with(xs.skip(d), op)).push())
}

/// Scans by the Kogge-Stone network, but chains two `Push`es, which makes two loops and needs no test.
#[kernel]
fn kogge_stone2<T: Element>(xs: Pull<T>, op: impl Fn(T, T) -> T) -> Pull<T> {
    stages(xs, |xs, d| xs.take(d).push().chain(xs.take(xs.len() - d).zip_with(xs.skip(d), op).push()))
}

/// Scans each chunk separately. `rung` chooses the network at capture, so the kernel has only one arm of the
/// `match`.
#[kernel]
fn scan_chunks(xs: Pull<Affine>, #[comptime] rung: u32) -> Push<Affine> {
    xs.split_up(CHUNK).per_block(|chunk| match rung {
        1 => sklansky(chunk, then),
        2 => sklansky2(chunk, then),
        3 => sklansky3(chunk, then),
        4 => kogge_stone(chunk, then),
        5 => kogge_stone2(chunk, then),
        // The library's scan, which a real program would use.
        _ => chunk.scan(IDENTITY, then),
    })
}

/// Scans a chunk, given the total of all earlier chunks as `carry`. Returns the next carry and the scanned
/// chunk.
#[kernel]
fn with_carry(carry: Affine, chunk: Pull<Affine>) -> (Affine, Pull<Affine>) {
    let scanned = sklansky3(chunk, then).map(|x| then(carry, x));
    (scanned.last(), scanned)
}

/// Scans the whole array in one block, chunk after chunk.
#[kernel]
fn chained(xs: Pull<Affine>) -> Push<Affine> {
    xs.split_up(CHUNK).scan_with(IDENTITY, with_carry)
}

/// Reduces each chunk to its total. This is the first of a large scan's three launches.
#[kernel]
fn totals(xs: Pull<Affine>) -> Push<Affine> {
    xs.split_up(CHUNK).per_block(|chunk| chunk.reduce(IDENTITY, then))
}

/// Scans the totals in one block, shifted by one so that the scan is exclusive. This is the second launch.
#[kernel]
fn carries(totals: Pull<Affine>) -> Push<Affine> {
    let earlier = Pull::once(IDENTITY).chain(totals).resize(totals.len().next_multiple_of(CHUNK), IDENTITY);
    chained(earlier).take(totals.len())
}

/// Scans each chunk, starting from its carry. This is the third launch.
#[kernel]
fn finish(carries: Pull<Affine>, xs: Pull<Affine>) -> Push<Affine> {
    carries.zip(xs.split_up(CHUNK)).per_block(|(carry, chunk)| with_carry(carry, chunk).1)
}

fn scan_on_host(xs: &[Affine]) -> Vec<Affine> {
    let step = |f: &mut Affine, g: &Affine| {
        *f = (g.0.wrapping_mul(f.0), g.0.wrapping_mul(f.1).wrapping_add(g.1));
        Some(*f)
    };
    xs.iter().scan(IDENTITY, step).collect()
}

/// Returns random maps with odd scales. A long product of even scales would wrap to zero, and hide errors
/// early in a scan.
fn random_maps(len: usize) -> Vec<Affine> {
    random_vec::<Affine>(len).iter().map(|f| (f.0 | 1, f.1)).collect()
}

fn main() -> pitchstone::Result<()> {
    let cuda = Cuda::new()?;
    let host = random_maps(40 * CHUNK);
    let xs = cuda.copy_in(&host)?;

    let expected: Vec<Affine> = host.chunks(CHUNK).flat_map(scan_on_host).collect();
    let names = ["sklansky", "sklansky2", "sklansky3", "kogge_stone", "kogge_stone2", "scan"];
    for (rung, name) in (1u32..).zip(names) {
        let scan = cuda.capture(128, kernel_fn!(|xs: Pull<Affine>| scan_chunks(xs, rung)))?;
        assert_eq!(scan.call((&xs,))?.copy_out()?, expected, "{name}");
        println!("{name}: scanned chunks of {CHUNK}");
    }

    let expected = scan_on_host(&host);
    assert_eq!(cuda.capture(128, chained)?.call((&xs,))?.copy_out()?, expected);
    println!("chained: scanned {} elements in one block", host.len());

    // Use so many chunks that their totals fill more than one chunk.
    let host = random_maps((CHUNK + 9) * CHUNK);
    let (xs, expected) = (cuda.copy_in(&host)?, scan_on_host(&host));
    let totals = cuda.capture(128, totals)?.call((&xs,))?;
    let carries = cuda.capture(128, carries)?.call((&totals,))?;
    assert_eq!(cuda.capture(128, finish)?.call((&carries, &xs))?.copy_out()?, expected);
    println!("large: scanned {} elements in three launches", host.len());

    let at_once = cuda.capture(128, kernel_fn!(|xs: Pull<Affine>| xs.grid_scan(IDENTITY, then)))?;
    assert_eq!(at_once.call((&xs,))?.copy_out()?, expected);
    println!("grid_scan: scanned them in one launch");
    Ok(())
}
