//! A path tracer of spheres, as a PNG: `cargo run --example path_tracer [PATH] [WIDTH] [SAMPLES]`.
//!
//! Everything but the entry point is `#[kernel(host)]`, so the host checks the picture with the same
//! functions that drew it. Without a path, the picture goes to the temporary folder. The defaults suit the
//! simulator; on a GPU try a width of 1920 and 1000 samples.

use std::error::Error;
use std::ops::{Add, Mul, Sub};
use std::path::PathBuf;
use std::{env, fs};

use pitchstone::prelude::*;

const MOST_BOUNCES: u32 = 8;

/// A point, a direction or a colour.
#[derive(Clone, Copy, Element)]
struct Vec3(f32, f32, f32);

#[kernel(host)]
impl Vec3 {
    fn splat(x: f32) -> Vec3 {
        Vec3(x, x, x)
    }

    fn dot(self, other: Vec3) -> f32 {
        self.0 * other.0 + self.1 * other.1 + self.2 * other.2
    }

    fn unit(self) -> Vec3 {
        self.dot(self).sqrt().recip() * self
    }

    fn reflected(self, normal: Vec3) -> Vec3 {
        self - 2.0 * self.dot(normal) * normal
    }
}

#[kernel(host)]
impl Add for Vec3 {
    type Output = Vec3;

    fn add(self, other: Vec3) -> Vec3 {
        Vec3(self.0 + other.0, self.1 + other.1, self.2 + other.2)
    }
}

#[kernel(host)]
impl Sub for Vec3 {
    type Output = Vec3;

    fn sub(self, other: Vec3) -> Vec3 {
        Vec3(self.0 - other.0, self.1 - other.1, self.2 - other.2)
    }
}

#[kernel(host)]
impl Mul for Vec3 {
    type Output = Vec3;

    fn mul(self, other: Vec3) -> Vec3 {
        Vec3(self.0 * other.0, self.1 * other.1, self.2 * other.2)
    }
}

#[kernel(host)]
impl Mul<Vec3> for f32 {
    type Output = Vec3;

    fn mul(self, vector: Vec3) -> Vec3 {
        Vec3::splat(self) * vector
    }
}

/// The state of a PCG generator.
#[derive(Clone, Copy, Element)]
struct Random(u32);

#[kernel(host)]
impl Random {
    /// Returns a random number from 0 up to but not including 1.
    fn fraction(&mut self) -> f32 {
        self.0 = self.0.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
        let word = ((self.0 >> ((self.0 >> 28) + 4)) ^ self.0).wrapping_mul(277_803_737);
        ((word ^ (word >> 22)) >> 8) as f32 / 16_777_216.0
    }

    fn direction(&mut self) -> Vec3 {
        loop {
            let point = 2.0 * Vec3(self.fraction(), self.fraction(), self.fraction()) - Vec3::splat(1.0);
            if point.dot(point) < 1.0 {
                return point.unit();
            }
        }
    }
}

#[derive(Clone, Copy, Element)]
struct Ray {
    from: Vec3,
    /// The direction, as a unit vector.
    along: Vec3,
}

#[derive(Clone, Copy, Element)]
enum Material {
    Matte(Vec3),
    Chequered { light: Vec3, dark: Vec3 },
    Metal { tint: Vec3, roughness: f32 },
    Glass { index: f32 },
    Lamp(Vec3),
}

#[derive(Clone, Copy, Element)]
struct Sphere {
    centre: Vec3,
    radius: f32,
    material: Material,
}

#[kernel(host)]
impl Sphere {
    /// Returns the distance at which the ray meets the surface, from outside or from inside.
    fn hit(&self, ray: Ray) -> Option<f32> {
        let to_centre = self.centre - ray.from;
        let middle = to_centre.dot(ray.along);
        let square = middle * middle - to_centre.dot(to_centre) + self.radius * self.radius;
        if square < 0.0 {
            return None;
        }
        let (near, far) = (middle - square.sqrt(), middle + square.sqrt());
        // A ray that starts on the surface must not hit it again at its origin.
        Some(if near > 0.01 { near } else { far }).filter(|&distance| distance > 0.01)
    }
}

/// Returns a ray's direction after it meets glass: refracted by Snell's law, or reflected with the
/// probability from Schlick's approximation.
#[kernel(host)]
fn through_glass(along: Vec3, outward: Vec3, index: f32, random: &mut Random) -> Vec3 {
    let (normal, ratio) =
        if along.dot(outward) < 0.0 { (outward, 1.0 / index) } else { (-1.0 * outward, index) };
    let cos = -along.dot(normal);
    let cos_after_squared = 1.0 - ratio * ratio * (1.0 - cos * cos);
    let (root, grazing) = ((1.0 - index) / (1.0 + index), 1.0 - cos);
    let reflected = root * root + (1.0 - root * root) * grazing * grazing * grazing * grazing * grazing;
    if cos_after_squared < 0.0 || random.fraction() < reflected {
        along.reflected(normal)
    } else {
        ratio * along + (ratio * cos - cos_after_squared.sqrt()) * normal
    }
}

/// Follows one random path from the camera, and returns the light that arrives along it.
#[kernel(host)]
fn trace(scene: &[Sphere], mut ray: Ray, random: &mut Random) -> Vec3 {
    let mut filter = Vec3::splat(1.0);
    for _ in 0..MOST_BOUNCES {
        let hits = scene.iter().enumerate().filter_map(|(i, sphere)| Some((sphere.hit(ray)?, i)));
        let Some((distance, i)) = hits.min_by(|a, b| a.0.total_cmp(&b.0)) else {
            let height = ray.along.1.max(0.0).sqrt();
            return filter * ((1.0 - height) * Vec3(1.0, 0.85, 0.7) + height * Vec3(0.25, 0.45, 0.95));
        };
        let at = ray.from + distance * ray.along;
        let (normal, stray) = ((at - scene[i].centre).unit(), random.direction());
        let (colour, along) = match scene[i].material {
            Material::Lamp(glow) => return filter * glow,
            Material::Matte(colour) => (colour, normal + stray),
            Material::Chequered { light, dark } => {
                (if (at.0.floor() + at.2.floor()) as i32 % 2 == 0 { light } else { dark }, normal + stray)
            }
            Material::Metal { tint, roughness } => (tint, ray.along.reflected(normal) + roughness * stray),
            Material::Glass { index } => (Vec3::splat(1.0), through_glass(ray.along, normal, index, random)),
        };
        (filter, ray) = (filter * colour, Ray { from: at, along: along.unit() });
    }
    Vec3::splat(0.0)
}

#[derive(Clone, Copy, Element)]
struct Film {
    width: usize,
    height: usize,
    samples: u32,
}

#[kernel(host)]
fn pixel(scene: &[Sphere], film: Film, row: usize, col: usize) -> [u8; 3] {
    let mut random = Random(((row * film.width + col) as u32).wrapping_mul(0x9e37_79b9));
    let (mut total, step) = (Vec3::splat(0.0), 1.0 / film.width as f32);
    for _ in 0..film.samples {
        let right = (col as f32 + random.fraction()) * step - 0.5;
        let up = (0.5 * film.height as f32 - row as f32 - random.fraction()) * step;
        let ray = Ray { from: Vec3(0.0, 1.7, 8.0), along: Vec3(right, up - 0.13, -1.1).unit() };
        total = total + trace(scene, ray, &mut random);
    }
    // The square root is near enough to the gamma of a screen, and `as` saturates.
    [total.0, total.1, total.2].map(|light| (256.0 * (light / film.samples as f32).sqrt()) as u8)
}

#[kernel]
fn render(scene: Pull<Sphere>, film: Film) -> Push<[u8; 3]> {
    Pull::indices_2d(film.height, film.width).per_thread(|(row, col)| pixel(&scene, film, row, col))
}

fn scene() -> [Sphere; 8] {
    let resting = |x, z, radius, material| Sphere { centre: Vec3(x, radius, z), radius, material };
    let floor = Material::Chequered { light: Vec3(0.8, 0.8, 0.75), dark: Vec3(0.2, 0.25, 0.3) };
    [
        Sphere { centre: Vec3(0.0, -500.0, 0.0), radius: 500.0, material: floor },
        resting(-2.1, -0.6, 1.0, Material::Matte(Vec3(0.8, 0.12, 0.08))),
        resting(0.0, 0.4, 1.0, Material::Glass { index: 1.5 }),
        resting(2.1, -0.6, 1.0, Material::Metal { tint: Vec3(0.9, 0.9, 0.92), roughness: 0.0 }),
        resting(-1.4, 2.2, 0.4, Material::Metal { tint: Vec3(0.95, 0.7, 0.25), roughness: 0.2 }),
        resting(1.7, 2.0, 0.35, Material::Matte(Vec3(0.1, 0.55, 0.3))),
        resting(0.7, 2.8, 0.22, Material::Lamp(Vec3(3.0, 1.6, 0.5))),
        resting(-2.5, 1.6, 0.28, Material::Matte(Vec3(0.1, 0.25, 0.8))),
    ]
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args_os().nth(1).map_or_else(|| env::temp_dir().join("path_tracer.png"), PathBuf::from);
    let number =
        |position, default| env::args().nth(position).map_or(Ok(default), |text| text.parse::<u16>());
    let (width, samples) = (number(2, 320)?, number(3, 16)?);
    let height = width.div_ceil(16) * 9;
    let (scene, film) =
        (scene(), Film { width: width.into(), height: height.into(), samples: samples.into() });

    let cuda = Cuda::new()?;
    let pixels = cuda.capture(128, render)?.call((&cuda.copy_in(&scene)?, film))?.copy_out()?;

    // A kernel rounds as Rust does, so every path bounces exactly as it does on the host.
    for i in (0..pixels.len()).step_by(pixels.len() / 200 + 1) {
        assert_eq!(pixels[i], pixel(&scene, film, i / film.width, i % film.width), "pixel {i}");
    }

    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width.into(), height.into());
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels.as_flattened())?;
    writer.finish()?;
    fs::write(&path, file).map_err(|error| format!("could not write {}: {error}", path.display()))?;
    println!("wrote {width} x {height} pixels of {samples} samples each to {}", path.display());
    Ok(())
}
