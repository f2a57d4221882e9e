//! A 3 by 3 median filter, whose window shrinks at the image's edges.

use pitchstone::prelude::*;

#[kernel(host)]
fn median(image: &[[u8; 3]], width: usize, (y, x): (usize, usize)) -> [u8; 3] {
    let height = image.len() / width;
    let (mut window, mut len) = ([[0u8; 3]; 9], 0);
    for (dy, dx) in (-1..=1).flat_map(|dy| (-1..=1).map(move |dx| (dy, dx))) {
        if let (Some(y), Some(x)) = (y.checked_add_signed(dy), x.checked_add_signed(dx))
            && y < height
            && x < width
        {
            window[len] = image[y * width + x];
            len += 1;
        }
    }
    let brightness = |&[r, g, b]: &[u8; 3]| 3 * r as u32 + 6 * g as u32 + b as u32;
    window[..len].sort_by_key(brightness);
    window[len / 2]
}

#[kernel]
fn filter(image: Pull<[u8; 3]>, width: usize) -> Push<[u8; 3]> {
    Pull::indices_2d(image.len() / width, width).map(|at| median(&image, width, at)).push()
}

#[test]
fn a_median_filter_agrees_with_the_host() -> pitchstone::Result<()> {
    let (cuda, image) = (Cuda::new()?, random_vec::<[u8; 3]>(13 * 11));
    let filtered = cuda.capture(64, filter)?.call((&cuda.copy_in(&image)?, 13))?.copy_out()?;
    assert_eq!(filtered, (0..image.len()).map(|i| median(&image, 13, (i / 13, i % 13))).collect::<Vec<_>>());
    Ok(())
}
