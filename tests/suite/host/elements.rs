//! Tests of element types whose layout on the device differs from the host's, or that have invalid bit
//! patterns.

use std::cmp::Ordering;

use super::*;

/// An enum that is zero-sized on the host, but has a tag on the device.
#[derive(Clone, Copy, Debug, PartialEq, Element)]
pub enum Only {
    One,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
pub enum Event {
    Idle,
    Key(char),
    Move { by: [i16; 2], is_fast: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
#[repr(C)]
pub struct Marked {
    pub count: u32,
    pub mark: Only,
}

#[test]
fn zeros_are_the_first_variant() -> Result<()> {
    type All = (Event, Option<u8>, std::result::Result<u8, Event>, Ordering, char);
    assert_eq!(
        Cuda::new()?.vector::<All>(3)?.copy_out()?,
        [(Event::Idle, None, Ok(0), Ordering::Less, '\0'); 3]
    );
    Ok(())
}

#[test]
fn enums_are_staged_resized_and_given_room_in_an_arena() -> Result<()> {
    let (cuda, events) = (Cuda::new()?, random_vec::<Event>(30));
    let (mut staging, mut arena) = (cuda.host_vector::<Event>(30, Placement::Local)?, Arena::new());
    let slots = [arena.declare::<Event>(30, 0..1)?, arena.declare(30, 0..1)?];
    let memory = cuda.vector(arena.size())?;
    let arena = arena.bind(memory)?;
    let (mut first, mut second) = (arena.vector(slots[0])?, arena.vector(slots[1])?);
    first.copy_from(&events)?;
    second.fill(Event::Key('x'))?;
    staging.copy_from_async(&first)?;
    staging.resize(32)?;
    assert_eq!(staging.copy_out()?, [&events[..], &[Event::Idle; 2]].concat());
    staging.resize(7)?;
    first.truncate(7);
    assert_eq!([staging.copy_out()?, first.copy_out()?], [&events[..7]; 2]);
    Ok(())
}

#[test]
fn the_bytes_of_an_enum_are_never_shown() -> Result<()> {
    let cuda = Cuda::new()?;
    let mut options = cuda.host_vector::<(u32, Option<u8>)>(4, Placement::Local)?;
    assert_fails(options.as_slice(), ErrorKind::Unsupported, "use `copy_out`");
    assert_fails(options.as_mut_slice(), ErrorKind::Unsupported, "holds an enum");
    let (marked, words) = (cuda.vector::<Marked>(4)?, cuda.vector::<u32>(8)?);
    assert_fails(marked.cast::<u32>(), ErrorKind::InvalidInput, "cannot be cast");
    assert_fails(words.cast::<Marked>(), ErrorKind::InvalidInput, "cannot be cast");
    assert_fails(words.cast::<char>(), ErrorKind::InvalidInput, "cannot be cast");
    Ok(())
}

/// The simulator fills fresh memory with a pattern that is not a valid `bool`, `char` or enum tag.
#[test]
fn any_bytes_from_the_device_give_valid_values() -> Result<()> {
    let cuda = Cuda::builder().simulator().setting("PITCHSTONE_SANITIZER", "off").build()?;
    let pool = cuda.pinned_pool(Location::Host)?;
    let (chars, mut target) = (pool.unfilled::<(char, [bool; 4])>(5)?, [('a', [false; 4]); 5]);
    chars.copy_to(&mut target)?;
    for (c, flags) in chars.copy_out()?.into_iter().chain(target) {
        assert_eq!((c as u32, flags.map(u8::from)), (0xFFFD, [1; 4]));
    }
    assert_fails(chars.as_slice(), ErrorKind::InvalidInput, "in this vector");
    assert_fails(pool.unfilled::<char>(999)?.as_slice(), ErrorKind::InvalidInput, "a `char` in this vector");
    assert_eq!(*pool.copy_in(&['é', char::MAX])?.as_slice()?, ['é', char::MAX]);

    // A kernel may treat an invalid tag as any variant, but must not read outside its discriminant tables.
    #[derive(Clone, Copy, Debug, PartialEq, Element)]
    enum Sparse {
        A = 1,
        B = 10,
        C = 100,
    }
    let tags = cuda.unfilled::<(Sparse, Event)>(2000)?;
    assert!(tags.copy_out()?.iter().all(|&(tag, _)| [1, 10, 100].contains(&(tag as u8))));
    let cast = cuda.capture(32, kernel_fn!(|xs: Pull<(Sparse, Event)>| xs.map(|x| x.0 as u8).push()))?;
    assert!(cast.call((&tags,))?.copy_out()?.iter().all(|code| [1, 10, 100].contains(code)));
    Ok(())
}

#[test]
fn random_elements_have_every_variant_and_many_characters() {
    let (events, mut counts) = (random_vec::<Event>(3000), [0; 3]);
    let mut keys = std::collections::HashSet::new();
    for event in events {
        match event {
            Event::Idle => counts[0] += 1,
            Event::Key(key) => counts[1] += i32::from(keys.insert(key)),
            Event::Move { .. } => counts[2] += 1,
        }
    }
    assert!(counts.iter().all(|count| (800..1200).contains(count)), "{counts:?}");
}
