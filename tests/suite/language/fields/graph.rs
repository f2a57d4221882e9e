//! Counts the triangles at each vertex of a graph, by merging sorted adjacency lists.

use std::cmp::Ordering;

use pitchstone::prelude::*;

#[kernel]
fn common(a: &[u32], b: &[u32]) -> usize {
    let (mut a, mut b, mut count) = (a.iter().peekable(), b.iter().peekable(), 0);
    while let (Some(&&x), Some(&&y)) = (a.peek(), b.peek()) {
        match x.cmp(&y) {
            Ordering::Less => {
                a.next();
            }
            Ordering::Greater => {
                b.next();
            }
            Ordering::Equal => {
                count += 1;
                a.next();
                b.next();
            }
        }
    }
    count
}

#[kernel]
fn triangles(offsets: Pull<u32>, edges: Pull<u32>) -> Push<(usize, Option<u32>)> {
    let graph = edges.segments(offsets);
    graph.per_warp(|neighbours| {
        let count = neighbours.map(|v| common(&neighbours, &graph[v as usize])).sum() / 2;
        (count, neighbours.max_by_key(|&v| graph[v as usize].len()))
    })
}

#[test]
fn triangles_are_counted() -> pitchstone::Result<()> {
    let linked = |a: u32, b: u32| a != b && a * b % 7 < 3 && a.min(b) > 0;
    let rows: Vec<Vec<u32>> = (0..40).map(|a| (0..40).filter(|&b| linked(a, b)).collect()).collect();
    let offsets: Vec<u32> = (0..=40).map(|n| rows[..n].iter().map(|row| row.len() as u32).sum()).collect();
    let cuda = Cuda::new()?;
    let found =
        cuda.capture(64, triangles)?.call((&cuda.copy_in(&offsets)?, &cuda.copy_in(&rows.concat())?))?;
    let expected = rows.iter().map(|row| {
        let count = row.iter().map(|&a| row.iter().filter(|&&b| a < b && linked(a, b)).count()).sum();
        (count, row.iter().copied().max_by_key(|&v| rows[v as usize].len()))
    });
    assert_eq!(found.copy_out()?, expected.collect::<Vec<_>>());
    Ok(())
}
