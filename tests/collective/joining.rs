//! Tests of how ranks find each other: through an id that the user distributes, or by connecting to rank 0's
//! port. All sockets are on the loopback interface.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use pitchstone::collective::{CommunicatorBuilder, UniqueId};

use super::*;

const FAILED: ErrorKind = ErrorKind::Collective;
const INVALID: ErrorKind = ErrorKind::InvalidInput;

pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).unwrap().to_string()
}

fn ranks_of(group: Result<Communicator>) -> Result<Vec<usize>> {
    let group = group?;
    group.all_gather(&group.cuda().filled(1, group.rank())?)?.copy_out()
}

fn rank(cuda: &Cuda, rank: usize, size: usize, address: &str) -> CommunicatorBuilder {
    Communicator::builder().cuda(cuda).rank(rank, size).rendezvous(address).token("sesame").timeout(LONG)
}

#[test]
fn users_can_carry_the_id_themselves() {
    each_way(3, |devices| {
        let bytes = UniqueId::new(&devices[0]).unwrap().to_bytes();
        let outcomes = on_threads(devices.iter().enumerate(), |(rank, cuda)| {
            ranks_of(Communicator::builder().cuda(cuda).rank(rank, 3).id(UniqueId::from_bytes(bytes)).join())
        });
        assert!(outcomes.iter().all(|it| it.as_ref().is_ok_and(|ranks| *ranks == [0, 1, 2])), "{outcomes:?}");

        let alone = Communicator::builder().cuda(&devices[0]).rank(0, 2).timeout(SHORT / 2);
        assert_fails(
            alone.id(UniqueId::new(&devices[0]).unwrap()).join(),
            FAILED,
            &["join", "timeout of 200ms"],
        );
    });
}

#[test]
fn ranks_meet_at_one_port_for_one_communicator_after_another() {
    each_way(3, |devices| {
        let address = free_address();
        let outcomes = on_threads(devices.iter().enumerate(), |(own, cuda)| {
            thread::sleep(if own == 0 { SHORT / 4 } else { Duration::ZERO });
            [(); 2].map(|()| ranks_of(rank(cuda, own, 3, &address).join()).unwrap())
        });
        assert_eq!(outcomes, [[[0, 1, 2]; 2]; 3]);
    });
}

#[test]
fn strangers_are_turned_away_with_nothing_and_hold_up_nobody() {
    let (devices, address) = (simulators(2), free_address());
    thread::scope(|scope| {
        let first = scope.spawn(|| ranks_of(rank(&devices[0], 0, 2, &address).join()));
        assert_fails(
            rank(&devices[1], 1, 2, &address).token("guess").join(),
            FAILED,
            &["turned away", "token"],
        );
        assert_fails(rank(&devices[1], 2, 3, &address).join(), FAILED, &["turned away", "3 ranks"]);

        let _silent: Vec<_> = (0..20).map(|_| TcpStream::connect(&address).unwrap()).collect();
        let (mut babbler, mut heard) = (TcpStream::connect(&address).unwrap(), Vec::new());
        babbler.write_all(&[[1, 2].map(u64::to_le_bytes).concat(), vec![0; 48]].concat()).unwrap();
        babbler.read_to_end(&mut heard).unwrap();
        assert_eq!(heard.len(), 16 + 16 + 1, "a greeting, a nonce and a refusal");

        assert_eq!(ranks_of(rank(&devices[1], 1, 2, &address).join()).unwrap(), [0, 1]);
        assert_eq!(first.join().unwrap().unwrap(), [0, 1]);
    });
}

#[test]
fn a_rank_neither_tells_its_token_to_an_impostor_nor_takes_its_id() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let impostor = thread::spawn(move || {
        let (mut stream, mut request) = (listener.accept().unwrap().0, [0; 64]);
        stream.write_all(&[*b"pitchstone join1", [0; 16]].concat()).unwrap();
        stream.read_exact(&mut request).unwrap();
        stream.write_all(&[0; 1 + 128 + 32]).map(|()| request).unwrap()
    });
    assert_fails(rank(&simulators(1)[0], 1, 2, &address).join(), FAILED, &["not this job's rank 0"]);
    assert!(!impostor.join().unwrap().windows(6).any(|window| window == b"sesame"));
}

#[test]
fn a_listener_that_drips_bytes_does_not_stretch_the_deadline() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        while stream.write_all(b"?").is_ok() {
            thread::sleep(SHORT / 4);
        }
    });
    // If the timeout applied to each read separately, the rank would read a whole greeting and report a bad
    // one.
    assert_fails(
        rank(&simulators(1)[0], 1, 2, &address).timeout(SHORT).join(),
        FAILED,
        &["did not get the id"],
    );
}

#[test]
fn a_rank_that_never_comes_fails_the_others_at_the_deadline() {
    each_way(2, |devices| {
        let address = free_address();
        let outcomes = on_threads(devices.iter().enumerate(), |(own, cuda)| {
            rank(cuda, own, 3, &address).timeout(SHORT).join()
        });
        let [first, second] = outcomes.try_into().unwrap();
        assert_fails(first, FAILED, &["rank 2 did not join", "timeout of 400ms"]);
        assert_fails(second, FAILED, &["join", "timeout of 400ms"]);
    });
    assert_fails(
        rank(&simulators(1)[0], 1, 2, &free_address()).timeout(SHORT / 4).join(),
        FAILED,
        &["did not get the id"],
    );
}

#[test]
fn bad_choices_are_refused() {
    let cuda = Cuda::simulator().unwrap();
    assert_fails(Communicator::local(&[]), INVALID, &["at least one"]);
    assert_fails(
        Communicator::local(&[cuda.clone(), cuda.clone()]),
        INVALID,
        &["ranks 0 and 1 have the same device"],
    );
    let builder = || Communicator::builder().cuda(&cuda);
    assert_fails(builder().rank(2, 2).join(), INVALID, &["rank 2 of 2"]);
    assert_fails(builder().rank(0, usize::MAX).join(), INVALID, &["1048576"]);
    assert_fails(builder().timeout(Duration::ZERO).join(), INVALID, &["zero"]);
    assert_fails(builder().rank(0, 2).token(" ").join(), INVALID, &["PITCHSTONE_TOKEN"]);
    assert_fails(builder().rank(0, 2).token("sesame").join(), INVALID, &["PITCHSTONE_RENDEZVOUS"]);
    for address in ["127.0.0.1", "127.0.0.1:0", "127.0.0.1:65536", ":1", "::1", "tcp://127.0.0.1:1"] {
        assert_fails(rank(&cuda, 0, 2, address).join(), INVALID, &[address, "HOST:PORT"]);
    }
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    assert_fails(
        rank(&cuda, 0, 2, &taken.local_addr().unwrap().to_string()).join(),
        FAILED,
        &["cannot listen"],
    );
    assert!(!format!("{:?}", builder().token("sesame")).contains("sesame"));
    assert_eq!(ranks_of(builder().timeout(Duration::MAX).join()).unwrap(), [0]);

    let with = |settings: &[(&str, &str)]| {
        let cuda =
            settings.iter().fold(Cuda::builder().simulator(), |all, (name, value)| all.setting(name, value));
        Communicator::builder().cuda(&cuda.build()?).join()
    };
    assert_fails(
        with(&[("RANK", "0"), ("WORLD_SIZE", "2")]),
        ErrorKind::Unsupported,
        &["Communicator::local"],
    );
    for timeout in ["0", "-1", "5s", "1,5", "nan", "1e99"] {
        assert_fails(with(&[("PITCHSTONE_TIMEOUT", timeout)]), INVALID, &["PITCHSTONE_TIMEOUT", "seconds"]);
    }
    assert_eq!(
        ranks_of(with(&[("PITCHSTONE_TIMEOUT", " 2.5\r"), ("RANK", "0"), ("WORLD_SIZE", " 1 ")])).unwrap(),
        [0]
    );
}
