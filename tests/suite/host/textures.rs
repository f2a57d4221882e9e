//! Tests of uniforms, textures and surfaces, on the host and in kernels.

use super::*;

#[kernel]
fn sample_at(image: Texture<f32>, points: Pull<(f32, f32)>) -> Push<f32> {
    points.map(|(x, y)| image.sample(x, y)).push()
}

#[test]
fn a_uniform_changes_between_queued_replays() -> Result<()> {
    #[kernel]
    fn affine(by: Uniform<(u8, u64)>, xs: Mutable<u64>) {
        let (factor, offset) = by.get();
        xs.update(|_, x| x * factor as u64 + offset);
    }
    let cuda = Cuda::new()?;
    let (affine, mut by, mut xs) = (cuda.capture(32, affine)?, cuda.uniform((0, 0))?, cuda.copy_in(&[1, 2])?);
    let (graph, stream) = (cuda.record(|| exec!(affine <> by <:> xs))?, cuda.stream()?);
    for value in [(2, 1 << 40), (3, 5), (1, 7)] {
        by.set(value)?;
        stream.run(|| graph.launch())?;
    }
    assert_eq!((by.get()?, xs.copy_out()?), ((1, 7), [1, 2].map(|x| (x * 2 + (1 << 40)) * 3 + 5 + 7).into()));
    Ok(())
}

#[test]
fn a_uniform_can_exceed_the_limit_on_arguments() -> Result<()> {
    #[kernel]
    fn ends(table: Uniform<[u64; 4100]>) -> Push<u64> {
        let table = table.get();
        Pull::from([table[0], table[4099]]).push()
    }
    let (cuda, table) = (Cuda::new()?, random_vec::<[u64; 4100]>(1)[0]);
    assert_eq!(cuda.capture(32, ends)?.call((&cuda.uniform(table)?,))?.copy_out()?, [table[0], table[4099]]);
    Ok(())
}

#[test]
fn address_and_filter_modes_follow_cuda_s_rules() -> Result<()> {
    let cuda = Cuda::new()?;
    let sample_at = cuda.capture(32, sample_at)?;
    let texels = [8.0, 16.0, 24.0, 32.0, 48.0, 56.0, 64.0, 72.0];
    let sample = |sampler, points: &[(f32, f32)]| {
        sample_at.call((&cuda.texture_2d(4, 2, &texels, sampler)?, &cuda.copy_in(points)?))?.copy_out()
    };
    let (plain, scaled) = (Sampler::new(), Sampler::new().normalized_coordinates(true));
    let points = [(0.0, 0.0), (2.9, 1.2), (-3.0, 0.5), (9.0, 7.0)];
    assert_eq!(sample(plain, &points)?, [8.0, 64.0, 8.0, 72.0]);
    assert_eq!(sample(plain.address_mode(AddressMode::Border), &points)?, [8.0, 64.0, 0.0, 0.0]);

    // These points are half a texel past the right edge, and a texel and a half before the left edge.
    let points = [(1.125, 0.25), (-0.375, 0.75)];
    assert_eq!(sample(scaled, &points)?, [32.0, 48.0]);
    assert_eq!(sample(scaled.address_mode(AddressMode::Wrap), &points)?, [8.0, 64.0]);
    assert_eq!(sample(scaled.address_mode(AddressMode::Mirror), &points)?, [32.0, 56.0]);

    // These points are a texel's centre, a quarter of the way to the next centre, and the corner of four
    // texels.
    let points = [(1.5, 0.5), (1.75, 0.5), (1.0, 1.0)];
    assert_eq!(
        sample(plain.filter_mode(FilterMode::Linear), &points)?,
        [16.0, 18.0, (8.0 + 16.0 + 48.0 + 56.0) / 4.0]
    );
    Ok(())
}

#[test]
fn each_kind_of_channel_samples_as_documented() -> Result<()> {
    type Samples = ([f32; 4], f32, [i32; 2], f32);
    #[kernel]
    fn rows(a: Texture<[u8; 4]>, b: Texture<f16>, c: Texture<[i32; 2]>, d: Texture<i16>) -> Push<Samples> {
        let centres = Pull::indices(a.width()).map(|i| i as f32 + 0.5);
        centres.map(|x| (a.sample_1d(x), b.sample_1d(x), c.sample_1d(x), d.sample_1d(x / 2.0))).push()
    }
    let (cuda, plain) = (Cuda::new()?, Sampler::new());
    let a = cuda.texture_1d(&[[0, 255, 0, 255], [255, 255, 0, 0]], plain)?;
    let b = cuda.texture_1d(
        &[1.5, -2.0].map(f16::from_f32),
        plain.filter_mode(FilterMode::Linear).address_mode(AddressMode::Border),
    )?;
    let c = cuda.texture_1d(&[[i32::MIN, 1], [2, i32::MAX]], plain)?;
    let d = cuda.texture_1d(&[i16::MAX, -i16::MAX], plain.normalized_coordinates(true))?;
    let expected =
        [([0.0, 1.0, 0.0, 1.0], 1.5, [i32::MIN, 1], 1.0), ([1.0, 1.0, 0.0, 0.0], -2.0, [2, i32::MAX], -1.0)];
    assert_eq!(cuda.capture(32, rows)?.call((&a, &b, &c, &d))?.copy_out()?, expected);
    Ok(())
}

#[test]
fn a_kernel_writes_a_surface_that_the_next_samples() -> Result<()> {
    #[kernel]
    fn paint(grey: Surface<f32>, colour: Surface<[u8; 4]>, rows: usize) {
        Pull::indices(rows * grey.width()).for_each(|i| {
            let (x, y) = (i % grey.width(), i / grey.width());
            grey.write(x, y, (10 * y + x) as f32);
            colour.write(x, y, [x as u8, y as u8, colour.height() as u8, 255]);
        });
    }
    let (cuda, plain) = (Cuda::new()?, Sampler::new());
    let (paint, sample_at, stream) = (cuda.capture(32, paint)?, cuda.capture(32, sample_at)?, cuda.stream()?);
    let (mut grey, mut colour) =
        (cuda.texture_2d(3, 2, &[0.0; 6], plain)?, cuda.texture_2d(3, 2, &[[0; 4]; 6], plain)?);
    let point = cuda.copy_in(&[(2.5, 1.5)])?;
    stream.run(|| exec!(paint <:> grey <:> colour <> 2))?;
    assert_eq!(sample_at.call((&grey, &point))?.copy_out()?, [12.0]);
    assert_eq!(colour.copy_out()?, (0..6).map(|i| [i % 3, i / 3, 2, 255]).collect::<Vec<_>>());

    exec!(paint <:> grey <:> colour <> 3)?;
    assert_fails(grey.copy_out(), ErrorKind::Panic, "textures.rs");
    assert_fails(sample_at.call((&grey, &point))?.copy_out(), ErrorKind::Panic, "outside the texture");
    grey.copy_from(&[1.0; 6])?;
    assert_eq!(grey.copy_out()?, [1.0; 6]);
    Ok(())
}

#[test]
fn a_write_in_a_view_and_a_texture_chosen_at_run_time_are_refused() {
    #[kernel]
    fn in_view(image: Surface<f32>, xs: Pull<f32>) -> Push<()> {
        xs.map(|x| image.write(0, 0, x)).take(3).push()
    }
    #[kernel]
    fn chosen(a: Texture<f32>, b: Texture<f32>, xs: Pull<f32>) -> Push<f32> {
        xs.map(|x| if x > 1.0 { a } else { b }.sample_1d(x)).push()
    }
    assert_fails(Capture::new(in_view).source(), ErrorKind::Capture, "cannot write");
    assert_fails(Capture::new(chosen).source(), ErrorKind::Capture, "its own branch");
}

#[test]
fn block_code_samples_and_writes_once() -> Result<()> {
    #[kernel]
    fn halve(from: Texture<[f32; 2]>, to: Surface<f16>) {
        Pull::indices(to.width()).for_each_block(|x| {
            let [a, b] = from.sample_1d(x as f32);
            if a < b {
                to.write(x, 0, (b / 2.0) as f16);
            }
        });
    }
    let (cuda, plain) = (Cuda::new()?, Sampler::new());
    let mut to = cuda.texture_1d(&[f16::ONE; 2], plain)?;
    exec!(cuda.capture(64, halve)? <> cuda.texture_1d(&[[0.0, 5.0], [9.0, 8.0]], plain)? <:> to)?;
    assert_eq!(to.copy_out()?, [f16::from_f32(2.5), f16::ONE]);
    Ok(())
}

#[test]
fn what_cuda_would_ignore_or_refuse_is_an_error() -> Result<()> {
    let (cuda, plain) = (Cuda::new()?, Sampler::new());
    let invalid =
        |outcome: Result<Texture<u32>>, words| assert_fails(outcome, ErrorKind::InvalidInput, words);
    invalid(cuda.texture_1d(&[], plain), "cannot be 0 x 1");
    invalid(cuda.texture_2d(1, usize::MAX, &[1], plain), "cannot be 1 x");
    invalid(cuda.texture_2d(2, 2, &[1, 2, 3], plain), "3 texels do not make a texture of 2 x 2");
    invalid(cuda.texture_1d(&[1], plain.address_mode(AddressMode::Wrap)), "normalized_coordinates(true)");
    invalid(cuda.texture_1d(&[1], plain.filter_mode(FilterMode::Linear)), "cannot be blended");

    let mut foreign = Cuda::new()?.texture_1d(&[1.0], plain)?;
    assert_fails(foreign.copy_from(&[]), ErrorKind::InvalidInput, "0 texels");
    let outcome = cuda.capture(32, sample_at)?.call((&foreign, &cuda.vector(1)?));
    assert_fails(outcome, ErrorKind::InvalidInput, "argument 1 belongs to another `Cuda`");
    assert_eq!(foreign.copy_out()?, [1.0]);
    Ok(())
}
