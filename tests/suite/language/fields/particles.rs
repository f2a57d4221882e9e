//! A particle system, which is updated in place.

use pitchstone::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Element)]
enum State {
    Flying { age: f32 },
    Resting,
}

#[derive(Clone, Copy, Debug, PartialEq, Element)]
struct Particle {
    position: [f32; 3],
    velocity: [f32; 3],
    state: State,
}

#[kernel(host)]
impl Particle {
    fn step(&mut self, attractors: &[[f32; 3]], dt: f32) {
        let State::Flying { age } = &mut self.state else { return };
        *age += dt;
        let expired = *age > 1.0;
        for attractor in attractors {
            let offset: [f32; 3] = std::array::from_fn(|k| attractor[k] - self.position[k]);
            let distance = offset.iter().map(|d| d * d).sum::<f32>().max(0.01);
            for (v, d) in self.velocity.iter_mut().zip(offset) {
                *v += dt * d / distance;
            }
        }
        for (p, v) in self.position.iter_mut().zip(&mut self.velocity) {
            *p += *v * dt;
            if !(0.0..=1.0).contains(p) {
                *p = p.clamp(0.0, 1.0);
                *v *= -0.5;
            }
        }
        if expired || self.velocity.iter().all(|v| v.abs() < 0.2) {
            self.state = State::Resting;
        }
    }
}

#[kernel]
fn advance(particles: Mutable<Particle>, attractors: Pull<[f32; 3]>, dt: f32) {
    Pull::indices(particles.len()).for_each(|i| {
        for _ in 0..3 {
            particles[i].step(&attractors, dt);
        }
    });
}

#[test]
fn particles_move_and_come_to_rest() -> pitchstone::Result<()> {
    let particle = |(position, velocity, age)| Particle { position, velocity, state: State::Flying { age } };
    let mut host: Vec<Particle> = random_vec(300).into_iter().map(particle).collect();
    let (cuda, attractors) = (Cuda::new()?, [[0.5, 0.5, 0.5], [0.1, 0.9, 0.2]]);
    let mut particles = cuda.copy_in(&host)?;
    cuda.capture(64, advance)?.exec((&mut particles, &cuda.copy_in(&attractors)?, 0.1))?;
    for particle in &mut host {
        (0..3).for_each(|_| particle.step(&attractors, 0.1));
    }
    assert_eq!(particles.copy_out()?, host);
    assert!(host.iter().any(|p| p.state == State::Resting) && host.iter().any(|p| p.state != State::Resting));
    Ok(())
}
