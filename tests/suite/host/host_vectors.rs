//! Tests of host staging vectors, and of their NUMA placement on a fake machine with three nodes.

use std::cell::Cell;
use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use pitchstone::__private::{System, Topology};

use super::*;

thread_local!(static NODE: Cell<u32> = const { Cell::new(0) });

#[derive(Default)]
struct ThreeNodes {
    refuses: bool,
    bound: Mutex<Vec<(usize, u32)>>,
}

impl Topology for ThreeNodes {
    fn nodes(&self) -> Vec<u32> {
        vec![0, 1, 4]
    }

    fn current(&self) -> io::Result<u32> {
        Ok(NODE.get())
    }

    fn bind(&self, address: usize, bytes: usize, node: u32) -> io::Result<()> {
        assert!(address.is_multiple_of(4096) && bytes.is_multiple_of(4096));
        if self.refuses {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        self.bound.lock().unwrap().push((address, node));
        Ok(())
    }

    fn locate(&self, address: usize) -> io::Result<u32> {
        let bound: HashMap<_, _> = self.bound.lock().unwrap().iter().copied().collect();
        bound.get(&address).copied().ok_or(io::ErrorKind::NotFound.into())
    }
}

fn on_node<R: Send>(node: u32, body: impl FnOnce() -> R + Send) -> R {
    let run = || {
        NODE.set(node);
        body()
    };
    std::thread::scope(|scope| scope.spawn(run).join().unwrap())
}

#[test]
fn copies_through_host_vectors_are_ordered_with_the_host_s_access() -> Result<()> {
    let cuda = Cuda::new()?;
    let (add, streams) = (cuda.capture(64, add)?, [cuda.stream()?, cuda.stream()?]);
    let (mut up, mut down) =
        (cuda.host_vector(1000, Placement::Local)?, cuda.host_vector(4000, Placement::NearDevice)?);
    for chunk in 0..4 {
        // This write must wait for the previous iteration's upload.
        up.as_mut_slice()?.fill(chunk as u32);
        streams[chunk % 2].run(|| {
            let mut xs = cuda.vector(1000)?;
            xs.copy_from_async(&up)?;
            down.slice_mut(1000 * chunk..1000 * (chunk + 1))?.copy_from_async(&add.call((10, &xs))?)
        })?;
    }
    assert_eq!(*down.as_slice()?, [[10; 1000], [11; 1000], [12; 1000], [13; 1000]].concat());

    launch!(down.slice_mut(..1000)? <== add <> 5 <> up)?;
    assert_eq!(down.peek(999..1001)?, [8, 11]);
    Ok(())
}

#[test]
fn reused_pages_are_zeroed_only_after_their_last_copy() -> Result<()> {
    let cuda = Cuda::new()?;
    let (mut staged, mut xs) = (cuda.host_vector(1000, Placement::Local)?, cuda.vector(1000)?);
    let address = staged.as_slice()?.as_ptr();
    staged.as_mut_slice()?.fill(9u32);
    xs.copy_from_async(&staged)?;
    let placement = staged.node().map_or(Placement::Local, Placement::Node);
    drop(staged);

    let reused = cuda.host_vector::<u32>(1000, placement)?;
    assert_eq!((reused.as_slice()?.as_ptr(), reused.copy_out()?), (address, vec![0; 1000]));
    assert_eq!(xs.copy_out()?, [9; 1000]);
    Ok(())
}

#[test]
fn each_placement_takes_its_node() -> Result<()> {
    let cuda = Cuda::builder().topology(Arc::new(ThreeNodes::default())).build()?;
    let place =
        |placement| cuda.host_vector::<u8>(5000, placement).map(|it| (it.node(), it.fallback().is_some()));
    assert_eq!(on_node(4, || place(Placement::Local))?, (Some(4), false));
    assert_eq!(on_node(4, || place(Placement::Node(1)))?, (Some(1), false));
    let nearest = cuda.properties().numa_node;
    assert_eq!(on_node(4, || place(Placement::NearDevice))?, (nearest, nearest.is_none()));
    assert_fails(
        place(Placement::Node(99)),
        ErrorKind::InvalidInput,
        "there is no NUMA node 99; use one of [0, 1,",
    );
    Ok(())
}

#[test]
fn any_thread_frees_to_the_owning_heap() -> Result<()> {
    let topology = Arc::new(ThreeNodes::default());
    let cuda = Cuda::builder().topology(topology.clone()).build()?;
    let local = || cuda.host_vector::<u8>(5000, Placement::Local);
    let first = on_node(1, local)?;
    on_node(4, || drop(first));
    let (elsewhere, again) = (on_node(4, local)?, on_node(1, local)?);
    assert_eq!((elsewhere.node(), again.node()), (Some(4), Some(1)));
    assert_eq!(topology.bound.lock().unwrap().len(), 2, "node 1's pages were not reused");
    Ok(())
}

#[test]
fn growing_from_another_node_moves_it_there() -> Result<()> {
    let cuda = Cuda::builder().topology(Arc::new(ThreeNodes::default())).build()?;
    let (mut local, mut fixed) =
        (cuda.host_vector(2, Placement::Local)?, cuda.host_vector(2, Placement::Node(1))?);
    for (vector, node) in [(&mut local, 4), (&mut fixed, 1)] {
        vector.copy_from_async(&cuda.copy_in(&[7u64, 8])?)?;
        on_node(4, || vector.resize(3))?;
        assert_eq!((vector.node(), vector.copy_out()?), (Some(node), vec![7, 8, 0]));
        assert_fails(vector.resize(usize::MAX / 2), ErrorKind::OutOfMemory, "overflows");
        assert_fails(vector.resize(1 << 59), ErrorKind::OutOfMemory, "no room");
        vector.resize(1)?;
        assert_eq!(vector.copy_out()?, [7]);
    }
    Ok(())
}

#[test]
fn refused_system_calls_mean_ordinary_memory_and_say_so() -> Result<()> {
    let cuda =
        Cuda::builder().topology(Arc::new(ThreeNodes { refuses: true, ..Default::default() })).build()?;
    let mut vector = cuda.host_vector(2, Placement::Node(4))?;
    assert!(vector.fallback().unwrap().contains("refused to place pages on node 4"));
    vector.fill(3u8)?;
    assert_eq!((vector.node(), vector.copy_out()?), (None, vec![3, 3]));
    Ok(())
}

#[test]
fn on_this_machine_the_kernel_says_where_the_pages_are() -> Result<()> {
    let (cuda, nodes) = (Cuda::new()?, System.nodes());
    let vector = cuda.host_vector::<u8>(1 << 16, Placement::Node(nodes[0]))?;
    assert_eq!(vector.node(), System.locate(vector.as_slice()?.as_ptr().addr()).ok());
    match vector.fallback() {
        Some(why) => {
            assert!(why.contains(if nodes.len() == 1 { "only one NUMA node" } else { "refused" }), "{why}")
        }
        None => assert!(nodes.len() > 1 && vector.node() == Some(nodes[0])),
    }
    Ok(())
}
