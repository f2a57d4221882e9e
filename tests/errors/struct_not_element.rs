use pitchstone::prelude::*;

#[derive(Clone, Copy)]
struct Point {
    x: f32,
}

#[kernel]
fn xs(points: Pull<Point>) -> Push<f32> {
    points.map(|point| point.x).push()
}

fn main() {}
