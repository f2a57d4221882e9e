//! Textures and surfaces as plain Rust sees them.

use std::ops::{Index, IndexMut};

/// What plain Rust has in the place of a kernel's `Texture<T>` or `Surface<T>`. `image[(x, y)]` is a texel.
#[derive(Clone, Debug, PartialEq)]
pub struct Image<T> {
    /// The texels in each row.
    pub width: usize,
    /// How many rows it has.
    pub height: usize,
    /// Row by row.
    pub texels: Vec<T>,
}

impl<T> Image<T> {
    /// An image that is as near to a square as the number of texels allows. Some are wide, and some are tall.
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
