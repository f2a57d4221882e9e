//! The host type that stands for a texture or a surface in a test's reference.

use std::ops::{Index, IndexMut};

/// What the reference closure receives for a kernel's `Texture<T>` or `Surface<T>`. `image[(x, y)]` is a
/// texel.
#[derive(Clone, Debug, PartialEq)]
pub struct Image<T> {
    /// The number of texels in a row.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
    /// The texels, in row-major order.
    pub texels: Vec<T>,
}

impl<T> Image<T> {
    /// Arranges texels into an image that is as nearly square as their number allows. That number also
    /// decides whether the image is wide or tall, so that tests get both.
    pub(super) fn of(texels: Vec<T>) -> Image<T> {
        let len = texels.len();
        let short = (1..=len.isqrt()).rev().find(|&side| len.is_multiple_of(side)).unwrap_or(1);
        let width = if len % 3 == 2 && len / short <= 1 << 12 { short } else { len / short };
        Image { width, height: len / width.max(1), texels }
    }

    #[track_caller]
    fn position(&self, (x, y): (usize, usize)) -> usize {
        let (width, height) = (self.width, self.height);
        assert!(x < width && y < height, "texel ({x}, {y}) is outside an image of {width} x {height}");
        y * width + x
    }
}

impl<T> Index<(usize, usize)> for Image<T> {
    type Output = T;

    #[track_caller]
    fn index(&self, at: (usize, usize)) -> &T {
        &self.texels[self.position(at)]
    }
}

impl<T> IndexMut<(usize, usize)> for Image<T> {
    #[track_caller]
    fn index_mut(&mut self, at: (usize, usize)) -> &mut T {
        let position = self.position(at);
        &mut self.texels[position]
    }
}
