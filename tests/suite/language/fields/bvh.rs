//! The nearest point in a bounding volume hierarchy, found with a stack.

use pitchstone::prelude::*;

#[derive(Clone, Copy, Element)]
struct Bounds {
    min: [f32; 2],
    max: [f32; 2],
}

#[derive(Clone, Copy, Element)]
enum Node {
    Leaf { first: u32, count: u32 },
    Inner([(Bounds, u32); 2]),
}

#[derive(Clone, Copy, Default, Element)]
struct Stack {
    items: [u32; 16],
    len: usize,
}

#[kernel]
impl Stack {
    fn push(&mut self, item: u32) {
        self.items[self.len] = item;
        self.len += 1;
    }

    fn pop(&mut self) -> Option<u32> {
        self.len = self.len.checked_sub(1)?;
        Some(self.items[self.len])
    }
}

#[kernel(host)]
fn distance(bounds: &Bounds, p: [f32; 2]) -> f32 {
    (0..2).map(|k| (p[k] - p[k].clamp(bounds.min[k], bounds.max[k])).powi(2)).sum()
}

#[kernel]
fn nearest(nodes: Pull<Node>, points: Pull<[f32; 2]>, queries: Pull<[f32; 2]>) -> Push<f32> {
    queries.per_thread(|query| {
        let (mut stack, mut best) = (Stack::default(), f32::INFINITY);
        stack.push(nodes.len() as u32 - 1);
        while let Some(index) = stack.pop() {
            match nodes[index as usize] {
                Node::Leaf { first, count } => {
                    let leaf = &points[first as usize..][..count as usize];
                    best = leaf
                        .iter()
                        .map(|&p| distance(&Bounds { min: p, max: p }, query))
                        .fold(best, f32::min);
                }
                Node::Inner(mut children) => {
                    children.sort_by(|a, b| distance(&b.0, query).total_cmp(&distance(&a.0, query)));
                    for (bounds, child) in children {
                        if distance(&bounds, query) < best {
                            stack.push(child);
                        }
                    }
                }
            }
        }
        best
    })
}

fn build(points: &mut [[f32; 2]], first: usize, nodes: &mut Vec<Node>) -> (Bounds, u32) {
    let corner =
        |pick: fn(f32, f32) -> f32| [0, 1].map(|k| points.iter().map(|p| p[k]).reduce(pick).unwrap());
    let bounds = Bounds { min: corner(f32::min), max: corner(f32::max) };
    let (len, axis) =
        (points.len(), usize::from(bounds.max[1] - bounds.min[1] > bounds.max[0] - bounds.min[0]));
    points.sort_by(|a, b| a[axis].total_cmp(&b[axis]));
    let (left, right) = points.split_at_mut(len / 2);
    let node = match len {
        ..=4 => Node::Leaf { first: first as u32, count: len as u32 },
        _ => Node::Inner([build(left, first, nodes), build(right, first + len / 2, nodes)]),
    };
    nodes.push(node);
    (bounds, nodes.len() as u32 - 1)
}

#[test]
fn a_hierarchy_finds_the_nearest_point() -> pitchstone::Result<()> {
    let (mut points, mut nodes) = (random_vec::<[f32; 2]>(400), Vec::new());
    let queries = points.split_off(300);
    build(&mut points, 0, &mut nodes);
    let cuda = Cuda::new()?;
    let found = cuda.capture(64, nearest)?.call((
        &cuda.copy_in(&nodes)?,
        &cuda.copy_in(&points)?,
        &cuda.copy_in(&queries)?,
    ))?;
    let by_force =
        |&q| points.iter().map(|&p| distance(&Bounds { min: p, max: p }, q)).fold(f32::INFINITY, f32::min);
    assert_eq!(found.copy_out()?, queries.iter().map(by_force).collect::<Vec<_>>());
    Ok(())
}
