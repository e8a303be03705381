"""Twenty programs from twenty applied fields, in the form of `programs.py`.

python race.py --programs applied_programs.py

They were written and sized under JAX alone. Random numbers are arguments, since JAX's releases draw
different ones from one key. `ising_sweeps` and `synthesiser_fit` cast their results, which does
nothing in JAX: funcarr follows NumPy, whose `mean` of int32 and `interp` give float64.
"""

import importlib

import numpy as onp

f32 = onp.float32


def submodule(lib, name):
    return importlib.import_module(f"{lib.fa.__name__}.{name}")


def lattice_boltzmann(lib, rng):
    """Fluid dynamics: D2Q9 flow past a cylinder, with BGK collisions and bounce-back."""
    np = lib.np
    moves = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
    opposite = onp.array([moves.index((-x, -y)) for x, y in moves])
    velocities, weights = onp.array(moves, f32), onp.array([16, *[4] * 4, *[1] * 4], f32) / 36

    def simulate(populations, solid):
        def step(f, _):
            density = np.sum(f, axis=-1, keepdims=True)
            u = f @ velocities / density
            along, speed2 = u @ velocities.T, np.sum(u**2, axis=-1, keepdims=True)
            equilibrium = weights * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * speed2)
            f = np.where(solid[..., None], f[..., opposite], f - 1.2 * (f - equilibrium))
            streamed = [np.roll(f[..., k], move, (0, 1)) for k, move in enumerate(moves)]
            return np.stack(streamed, axis=-1), None

        return lib.lax.scan(step, populations, None, length=20)[0]

    x, y = onp.ogrid[:300, :100]
    start = weights * (1 + 0.15 * velocities[:, 0] + 0.01 * rng.normal(size=(300, 100, 9)))
    return simulate, (start.astype(f32), (x - 60) ** 2 + (y - 50) ** 2 < 144)


def ray_marching(lib, rng):
    """Graphics: sphere tracing of blended spheres over a floor, shaded by the field's gradient."""
    np, fa = lib.np, lib.fa

    def render(centres, radii, light):
        def distance(p):
            spheres = np.linalg.norm(p - centres, axis=1) - radii
            return np.minimum(-lib.special.logsumexp(-8 * spheres) / 8, p[1] + 1.5)

        def shade(direction):
            eye = np.array([0, 1, -5], f32)
            advance = lambda _, t: np.minimum(t + distance(eye + t * direction), 20)
            depth = lib.lax.fori_loop(0, 32, advance, np.zeros((), f32))
            normal = fa.grad(distance)(eye + depth * direction)
            return np.clip(normal @ light / np.linalg.norm(light), 0, 1) * np.exp(-0.1 * depth)

        u, v = np.meshgrid(*[np.linspace(-0.6, 0.6, 128, dtype=f32)] * 2)
        rays = np.stack([u, v - 0.2, np.ones_like(u)], axis=-1)
        return fa.vmap(fa.vmap(shade))(rays / np.linalg.norm(rays, axis=-1, keepdims=True))

    scene = rng.uniform(-1.5, 1.5, (6, 3)), rng.uniform(0.3, 0.7, 6), onp.array([1, 2, -1])
    return render, tuple(x.astype(f32) for x in scene)


def phylogenetic_likelihood(lib, rng):
    """Evolution: Felsenstein's pruning under the GTR model, with gradients in rates and lengths."""
    np, taxa, sites = lib.np, 32, 1000

    def log_likelihood(log_rates, logits, lengths, children, alignment):
        frequencies = lib.nn.softmax(logits)
        upper = np.zeros((4, 4)).at[onp.triu_indices(4, 1)].set(np.exp(log_rates))
        q = (upper + upper.T) * frequencies
        q = q - np.diag(np.sum(q, axis=1))
        q = q / -(frequencies @ np.diag(q))
        changes = lib.fa.vmap(lambda t: lib.scipy_linalg.expm(q * t))(lengths)

        def prune(partials, node):
            parent, (left, right) = node
            joint = (partials[left] @ changes[left].T) * (partials[right] @ changes[right].T)
            scale = np.max(joint, axis=1, keepdims=True)
            return partials.at[parent].set(joint / scale), np.sum(np.log(scale))

        tips = lib.nn.one_hot(alignment, 4, dtype=float)
        partials = np.concatenate([tips, np.zeros((taxa - 1, sites, 4))])
        nodes = np.arange(taxa, 2 * taxa - 1), (children[:, 0], children[:, 1])
        partials, scales = lib.lax.scan(prune, partials, nodes)
        return np.sum(np.log(partials[-1] @ frequencies)) + np.sum(scales)

    roots, children = list(range(taxa)), []
    for parent in range(taxa, 2 * taxa - 1):
        children.append([roots.pop(rng.integers(len(roots))) for _ in range(2)])
        roots.append(parent)
    model = 0.3 * rng.normal(size=6), 0.3 * rng.normal(size=4), rng.uniform(0.02, 0.4, 2 * taxa - 2)
    data = onp.array(children), rng.integers(4, size=(taxa, sites))
    return lib.fa.value_and_grad(log_likelihood, (0, 1, 2)), (*model, *data)


def cox_regression(lib, rng):
    """Survival analysis: the partial likelihood with Breslow's ties, its score and information."""
    np, fa = lib.np, lib.fa

    def fit_statistics(beta, x, time, died):
        order = np.argsort(-time)
        x, time, died = x[order], time[order], died[order]
        last_at_risk = np.searchsorted(-time, -time, side="right") - 1

        def loss(beta):
            risk = x @ beta
            at_risk = np.cumsum(np.exp(risk - np.max(risk)))[last_at_risk]
            return -np.sum(np.where(died, risk - np.max(risk) - np.log(at_risk), 0))

        return *fa.value_and_grad(loss)(beta), fa.hessian(loss)(beta)

    x, days = rng.normal(size=(20_000, 12)), onp.ceil(rng.exponential(700, 20_000))
    return fit_statistics, (0.1 * rng.normal(size=12), x, days, rng.random(20_000) < 0.6)


def variational_circuit(lib, rng):
    """Quantum computing: the energy of an Ising chain in a layered ansatz, and its gradient."""
    np, qubits = lib.np, 12
    flip = onp.array([[0, 1], [1, 0]], complex)
    cnot = onp.eye(4, dtype=complex)[[0, 1, 3, 2]].reshape(2, 2, 2, 2)

    def apply(gate, state, *wires):
        count = len(wires)
        state = np.tensordot(gate, state, (tuple(range(count, 2 * count)), wires))
        return np.moveaxis(state, tuple(range(count)), wires)

    def rotation(theta, phi):
        c, s, phase = np.cos(theta / 2), np.sin(theta / 2), np.exp(0.5j * phi)
        return np.array([[c / phase, -s / phase], [s * phase, c * phase]])

    def layer(state, angles):
        for wire in range(qubits):
            state = apply(rotation(*angles[wire]), state, wire)
        for wire in range(qubits - 1):
            state = apply(cnot, state, wire, wire + 1)
        return state, None

    spins = 1 - 2 * onp.indices((2,) * qubits)
    couplings = onp.sum(spins[1:] * spins[:-1], axis=0)

    def energy(angles):
        state = np.zeros((2,) * qubits, complex).at[(0,) * qubits].set(1)
        state = lib.lax.scan(layer, state, angles)[0]
        field = sum(apply(flip, state, wire) for wire in range(qubits))
        return -np.real(np.vdot(state, couplings * state + 0.7 * field))

    return lib.fa.value_and_grad(energy), (rng.uniform(0, 6, (6, qubits, 2)),)


def sequence_alignment(lib, rng):
    """Bioinformatics: smoothed Needleman-Wunsch scores of protein pairs, along antidiagonals."""
    np, length, impossible = lib.np, 100, -1e4
    i, j = onp.indices((length, length))

    def score(substitution, gap, a, b):
        skewed = np.full((2 * length - 1, length), impossible, f32)
        skewed = skewed.at[i + j, i].set(substitution[a[:, None], b])

        def step(previous, diagonal):
            (older, old), (k, match) = previous, diagonal
            ways = np.stack([older[:-1] + match, old[:-1] - gap, old[1:] - gap])
            new = np.concatenate([-gap * k[None], lib.special.logsumexp(ways, axis=0)])
            return (old, new), None

        edge = np.full(length + 1, impossible, f32)
        start = edge.at[0].set(0), edge.at[:2].set(-gap)
        diagonals = np.arange(2, 2 * length + 1, dtype=f32), skewed
        return lib.lax.scan(step, start, diagonals)[0][1][-1]

    total = lambda *args: np.mean(lib.fa.vmap(score, (None, None, 0, 0))(*args))
    substitution = (4 * onp.eye(20) - 1 + 0.5 * rng.normal(size=(20, 20))).astype(f32)
    pairs = rng.integers(20, size=(2, 32, length))
    return lib.fa.value_and_grad(total, (0, 1)), (substitution, onp.array(2, f32), *pairs)


def inverse_kinematics(lib, rng):
    """Robotics: damped least squares for a seven-joint arm, towards many targets."""
    np, fa = lib.np, lib.fa
    twists = onp.pi / 2 * onp.array([-1, 1, 1, -1, -1, 1, 0])
    offsets = [0.34, 0, 0.4, 0, 0.4, 0, 0.126]

    def hand(angles):
        pose = np.eye(4)
        for angle, twist, offset in zip(angles, twists, offsets):
            c, s, ct, st = np.cos(angle), np.sin(angle), onp.cos(twist), onp.sin(twist)
            link = [[c, -s * ct, s * st, 0], [s, c * ct, -c * st, 0], [0, st, ct, offset]]
            pose = pose @ np.array([*link, [0, 0, 0, 1]])
        return pose[:3, 3]

    def reach(angles, target):
        def improve(_, angles):
            jacobian = fa.jacfwd(hand)(angles)
            damped = jacobian @ jacobian.T + 0.05 * np.eye(3)
            step = jacobian.T @ np.linalg.solve(damped, target - hand(angles))
            return np.clip(angles + step, -2.9, 2.9)

        return lib.lax.fori_loop(0, 15, improve, angles)

    targets = rng.uniform([0.2, -0.4, 0.3], [0.5, 0.4, 0.8], (256, 3))
    return fa.vmap(reach), (rng.uniform(-1, 1, (256, 7)), targets)


def plane_stress_element(poisson=0.3):
    """The stiffness of a unit square, by Gauss's rule."""
    law = onp.array([[1, poisson, 0], [poisson, 1, 0], [0, 0, (1 - poisson) / 2]])
    corners, total = onp.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]), onp.zeros((8, 8))
    for point in corners / 3**0.5:
        dx, dy = (corners * (1 + corners * point)[:, ::-1] / 2).T
        strain = onp.zeros((3, 8))
        strain[0, ::2], strain[1, 1::2], strain[2, ::2], strain[2, 1::2] = dx, dy, dy, dx
        total += strain.T @ law @ strain / (4 * (1 - poisson**2))
    return total


def topology_optimisation(lib, rng):
    """Structures: the compliance of a cantilever under SIMP, through matrix-free CG."""
    np, wide, high = lib.np, 48, 24
    convolve, cg = submodule(lib, "scipy.signal").convolve, submodule(lib, "scipy.sparse.linalg").cg
    node = onp.arange((wide + 1) * (high + 1)).reshape(wide + 1, high + 1)
    corners = onp.stack([node[:-1, :-1], node[1:, :-1], node[1:, 1:], node[:-1, 1:]], axis=-1)
    dofs, element = (2 * corners[..., None] + [0, 1]).reshape(-1, 8), plane_stress_element()
    free = onp.arange(2 * node.size) >= 2 * (high + 1)
    cone = onp.maximum(0, 2.5 - onp.hypot(*onp.ogrid[-2:3, -2:3]))

    def compliance(design, load):
        density = convolve(design, cone, "same") / convolve(np.ones_like(design), cone, "same")
        modulus = 1e-3 + density.reshape(-1, 1) ** 3

        def stiffness(u):
            forces = modulus * (np.where(free, u, 0)[dofs] @ element)
            return np.where(free, np.zeros_like(u).at[dofs].add(forces), u)

        return load @ cg(stiffness, load, tol=1e-10, maxiter=2000)[0]

    load = onp.zeros(2 * node.size)
    load[2 * node[-1, high // 2] + 1] = -1
    return lib.fa.value_and_grad(compliance), (rng.uniform(0.3, 0.7, (wide, high)), load)


def ising_sweeps(lib, rng):
    """Statistical physics: checkerboard Metropolis sweeps, with the energy and magnetisation."""
    np, side = lib.np, 256
    black = onp.indices((side, side)).sum(axis=0) % 2 == 0

    def neighbours(s):
        return np.roll(s, 1, 0) + np.roll(s, -1, 0) + np.roll(s, 1, 1) + np.roll(s, -1, 1)

    def simulate(spins, coldness, uniforms):
        def sweep(s, uniform):
            for colour in black, ~black:
                accepted = uniform < np.exp(-2 * coldness * (s * neighbours(s)).astype(f32))
                s = np.where(colour & accepted, -s, s)
            return s, ((-np.mean(s * neighbours(s)) / 2).astype(f32), np.mean(s).astype(f32))

        return lib.lax.scan(sweep, spins, uniforms)

    spins = rng.choice([-1, 1], (side, side)).astype(onp.int32)
    return simulate, (spins, onp.array(0.44, f32), rng.random((30, side, side), f32))


def synthesiser_fit(lib, rng):
    """Audio: a harmonic synthesiser under a spectral loss at three resolutions."""
    np, rate, frames = lib.np, 16_000, 100

    def spectrogram(signal, size):
        starts = onp.arange(0, len(signal) - size + 1, size // 4)
        windowed = signal[starts[:, None] + onp.arange(size)] * onp.hanning(size).astype(f32)
        return np.abs(np.fft.rfft(windowed))

    def loss(log_amplitudes, pitch, recording):
        times, knots = np.linspace(0, 1, rate, dtype=f32), np.linspace(0, 1, frames, dtype=f32)
        envelopes = lib.fa.vmap(lambda a: np.interp(times, knots, np.exp(a)))(log_amplitudes)
        harmonics = np.arange(1, len(log_amplitudes) + 1, dtype=f32)[:, None]
        sound = np.sum(envelopes * np.sin(2 * np.pi * pitch * harmonics * times), axis=0)
        pairs = [(spectrogram(sound, n), spectrogram(recording, n)) for n in (256, 512, 1024)]
        total = sum(np.mean((a - b) ** 2 + (np.log1p(a) - np.log1p(b)) ** 2) for a, b in pairs)
        return total.astype(f32)

    args = rng.normal(-3, 0.5, (24, frames)), onp.array(110), 0.1 * rng.normal(size=rate)
    return lib.fa.value_and_grad(loss), tuple(x.astype(f32) for x in args)


def household_savings(lib, rng):
    """Macroeconomics: a savings policy by the endogenous grid method, iterated to convergence."""
    np, states, aversion, discount = lib.np, 7, 2.0, 0.96
    stay = 0.8 * onp.eye(states) + 0.1 * (onp.eye(states, k=1) + onp.eye(states, k=-1))
    transition = stay / stay.sum(axis=1, keepdims=True)

    def policy(interest, assets, income):
        cash = (1 + interest) * assets + income[:, None]

        def improve(state):
            consumption, _ = state
            marginal = discount * (1 + interest) * transition @ consumption**-aversion
            needed = marginal ** (-1 / aversion) + assets
            new = cash - lib.fa.vmap(np.interp, (0, 0, None))(cash, needed, assets)
            return new, np.max(np.abs(new - consumption))

        return lib.lax.while_loop(lambda state: state[1] > 1e-9, improve, (0.1 * cash, 1.0))[0]

    assets, income = 100 * onp.linspace(0, 1, 500) ** 2, onp.exp(onp.linspace(-1, 1, states))
    return policy, (onp.array(0.03), assets, income)


def power_flow(lib, rng):
    """Power systems: Newton's method on the AC equations of a grid of 118 buses."""
    np, buses = lib.np, 118
    source = onp.concatenate([onp.arange(1, buses), rng.integers(buses // 2, size=69)])
    target = onp.concatenate([rng.integers(source[:117]), rng.integers(buses // 2, buses, 69)])

    def solve(resistance, reactance, demand):
        line = 1 / (resistance + 1j * reactance)
        admittance = np.zeros((buses, buses), complex).at[source, target].add(-line)
        admittance = admittance + admittance.T
        admittance = admittance - np.diag(np.sum(admittance, axis=1))

        def mismatch(x):
            angle, magnitude = np.split(x, 2)
            voltage = np.concatenate([np.ones(1), magnitude * np.exp(1j * angle)])
            power = (voltage * np.conj(admittance @ voltage))[1:]
            return np.concatenate([power.real, power.imag]) + demand

        newton = lambda x: x - np.linalg.solve(lib.fa.jacfwd(mismatch)(x), mismatch(x))
        flat = np.concatenate([np.zeros(buses - 1), np.ones(buses - 1)])
        return lib.lax.while_loop(lambda x: np.max(np.abs(mismatch(x))) > 1e-10, newton, flat)

    lines = rng.uniform(0.005, 0.03, len(source)), rng.uniform(0.03, 0.12, len(source))
    return solve, (*lines, rng.uniform(-0.1, 0.16, 2 * (buses - 1)))


def computed_tomography(lib, rng):
    """Medical imaging: the misfit of a parallel-beam sinogram, and its gradient in the image."""
    np, side = lib.np, 128
    map_coordinates = submodule(lib, "scipy.ndimage").map_coordinates

    def misfit(image, angles, sinogram):
        centre = (side - 1) / 2
        along, across = np.meshgrid(*[np.arange(side, dtype=f32) - centre] * 2)

        def project(angle):
            c, s = np.cos(angle), np.sin(angle)
            points = [centre + c * along - s * across, centre + s * along + c * across]
            return np.sum(map_coordinates(image, points, order=1), axis=1)

        return np.mean((lib.fa.vmap(project)(angles) - sinogram) ** 2)

    angles = onp.linspace(0, onp.pi, 60, endpoint=False, dtype=f32)
    args = rng.random((side, side), f32), angles, 50 * rng.random((60, side), f32)
    return lib.fa.value_and_grad(misfit), args


def hartree_fock(lib, rng):
    """Quantum chemistry: damped self-consistent field iterations in a basis of 36 functions."""
    np, size, occupied = lib.np, 36, 7

    def solve(core, overlap, repulsion):
        values, vectors = np.linalg.eigh(overlap)
        orthogonal = vectors / np.sqrt(values) @ vectors.T

        def iterate(density, _):
            coulomb = np.einsum("pqrs,rs->pq", repulsion, density)
            fock = core + 2 * coulomb - np.einsum("prqs,rs->pq", repulsion, density)
            orbitals = orthogonal @ np.linalg.eigh(orthogonal @ fock @ orthogonal)[1][:, :occupied]
            return 0.3 * density + 0.7 * orbitals @ orbitals.T, np.sum(density * (core + fock))

        return lib.lax.scan(iterate, np.zeros_like(core), None, length=15)

    def symmetric(*batch):
        noise = rng.normal(size=(*batch, size, size))
        return noise + onp.swapaxes(noise, -1, -2)

    factors = 0.01 * symmetric(60)
    core = onp.diag(onp.linspace(-10, 8, size)) + 0.05 * symmetric()
    return solve, (
        core,
        onp.eye(size) + 0.02 * symmetric(),
        onp.tensordot(factors, factors, (0, 0)),
    )


def thin_film_coating(lib, rng):
    """Optics: a stack's reflectance by transfer matrices, over wavelengths and angles."""
    np, fa = lib.np, lib.fa

    def reflectance(thicknesses, indices, wavelength, angle):
        admittance = lambda n: np.sqrt(n**2 - np.sin(angle) ** 2 + 0j)

        def through(total, layer):
            y = admittance(layer[1] + 1e-3j)
            phase = 2 * np.pi * y * layer[0] / wavelength
            c, s = np.cos(phase), np.sin(phase)
            return total @ np.array([[c, -1j * s / y], [-1j * y * s, c]]), None

        total = lib.lax.scan(through, np.eye(2, dtype=complex), (thicknesses, indices))[0]
        b, c = total @ np.array([1, admittance(1.52)])
        return np.abs((np.cos(angle) * b - c) / (np.cos(angle) * b + c)) ** 2

    def loss(thicknesses, indices, wavelengths, angles):
        spectrum = fa.vmap(fa.vmap(reflectance, (None, None, 0, None)), (None, None, None, 0))
        return np.mean(
            (spectrum(thicknesses, indices, wavelengths, angles) - (wavelengths > 550)) ** 2
        )

    stack = rng.uniform(40, 140, 30), onp.tile([2.35, 1.46], 15)
    return fa.value_and_grad(loss), (*stack, onp.linspace(400, 750, 200), onp.linspace(0, 0.8, 8))


def spiking_network(lib, rng):
    """Neuroscience: recurrent integrate-and-fire neurons, trained by a surrogate gradient."""
    np, fa, neurons = lib.np, lib.fa, 128

    @fa.custom_jvp
    def spike(v):
        return (v > 0).astype(v.dtype)

    @spike.defjvp
    def _(primals, tangents):
        return spike(*primals), tangents[0] / (1 + 10 * np.abs(primals[0])) ** 2

    def loss(weights, events, labels):
        def step(state, arriving):
            current, voltage, fired = state
            current = 0.8 * current + arriving @ weights["in"] + fired @ weights["recurrent"]
            voltage = 0.9 * voltage * (1 - lib.lax.stop_gradient(fired)) + 0.1 * current
            fired = spike(voltage - 1)
            return (current, voltage, fired), fired

        rest = np.zeros((len(labels), neurons))
        rates = np.mean(lib.lax.scan(step, (rest, rest, rest), events.astype(float))[1], axis=0)
        scores = lib.nn.log_softmax(rates @ weights["out"])
        return 0.1 * np.mean(rates**2) - np.mean(scores[np.arange(len(labels)), labels])

    shapes = {"in": (100, neurons), "recurrent": (neurons, neurons), "out": (neurons, 10)}
    weights = {name: rng.normal(0.01, 0.2, shape) for name, shape in shapes.items()}
    data = rng.random((100, 32, 100)) < 0.1, rng.integers(10, size=32)
    return fa.value_and_grad(loss), (weights, *data)


def rainfall_runoff(lib, rng):
    """Hydrology: a bucket model of snow, soil and groundwater, calibrated on many catchments."""
    np, catchments, days = lib.np, 40, 730

    def inefficiency(p, rain, temperature, demand, observed):
        melting, capacity, shape, percolation, quick, slow, lag = p

        def day(stores, weather):
            (snow, soil, upper, lower), (falling, warmth, thirst) = stores, weather
            snow = snow + np.where(warmth < 0, falling, 0)
            melt = np.minimum(snow, melting * np.maximum(warmth, 0))
            water = np.where(warmth < 0, 0, falling) + melt
            recharge = water * np.clip(soil / capacity, 1e-6, 1) ** shape
            soil = soil + water - recharge - thirst * np.minimum(soil / (0.7 * capacity), 1)
            sinking = np.minimum(upper + recharge, percolation)
            upper, lower = upper + recharge - sinking, lower + sinking
            stores = snow - melt, soil, (1 - quick) * upper, (1 - slow) * lower
            return stores, quick * upper + slow * lower

        runoff = lib.lax.scan(day, (0.0, capacity / 2, 1.0, 10.0), (rain, temperature, demand))[1]
        delays = np.arange(1, 11) * np.exp(-np.arange(1, 11) / lag)
        flow = np.convolve(runoff, delays / np.sum(delays))[:days]
        return np.mean((flow - observed) ** 2) / np.var(observed)

    p = rng.uniform([2, 150, 1, 0.5, 0.1, 0.01, 1], [5, 400, 4, 3, 0.4, 0.08, 3], (catchments, 7))
    season, size = onp.sin(2 * onp.pi * onp.arange(days) / 365), (catchments, days)
    weather = rng.gamma(0.4, 7, size), rng.normal(7 + 12 * season, 4, size)
    demand, observed = rng.uniform(1, 2, size) * (1.1 + season), rng.gamma(2, 0.7, size)
    return lib.fa.vmap(lib.fa.value_and_grad(inefficiency)), (p, *weather, demand, observed)


def particle_in_cell(lib, rng):
    """Plasma physics: a two-stream instability, by cloud-in-cell charges and a spectral field."""
    np, cells, length, dt = lib.np, 256, 50.0, 0.1

    def simulate(positions, velocities):
        waves = 2 * np.pi * np.fft.rfftfreq(cells, length / cells)

        def step(state, _):
            x, v = state
            place = x * cells / length
            left = np.floor(place).astype(int)
            share, left, right = place - left, left % cells, (left + 1) % cells
            density = np.zeros(cells).at[left].add(1 - share).at[right].add(share) * cells / len(x)
            spectrum = 1j * np.fft.rfft(density - 1) / waves.at[0].set(1)
            field = np.fft.irfft(spectrum.at[0].set(0), cells)
            v = v - dt * ((1 - share) * field[left] + share * field[right])
            return (np.mod(x + dt * v, length), v), np.mean(field**2) / 2

        return lib.lax.scan(step, (positions, velocities), None, length=20)

    beams = rng.choice([-3.0, 3.0], 50_000) + rng.normal(size=50_000)
    return simulate, (rng.uniform(0, length, 50_000), beams)


def ldpc_decoding(lib, rng):
    """Communications: belief propagation on a regular (3, 6) code, for a batch of noisy words."""
    np, bits = lib.np, 1008
    checks = onp.concatenate([rng.permutation(bits).reshape(-1, 6) for _ in range(3)])

    def decode(channel):
        def beliefs(messages):
            return channel + lib.fa.ops.segment_sum(messages.ravel(), checks.ravel(), bits)

        def iterate(_, messages):
            t = np.tanh((beliefs(messages)[checks] - messages) / 2)
            others = np.prod(np.where(np.eye(6, dtype=bool), 1, t[:, None, :]), axis=-1)
            return 2 * np.arctanh(np.clip(others, -0.999, 0.999))

        return beliefs(lib.lax.fori_loop(0, 10, iterate, np.zeros(checks.shape, f32)))

    noise = 0.8
    return lib.fa.vmap(decode), ((2 * rng.normal(1, noise, (32, bits)) / noise**2).astype(f32),)


def topic_model(lib, rng):
    """Text mining: a step of online variational Bayes for latent Dirichlet allocation."""
    np, digamma, topics, vocabulary = lib.np, lib.special.digamma, 20, 5000

    def geometric_mean(concentration):
        total = np.sum(concentration, axis=-1, keepdims=True)
        return np.exp(digamma(concentration) - digamma(total))

    def step(concentrations, words, counts):
        word_weights = geometric_mean(concentrations).T

        def infer(words, counts):
            weights = word_weights[words]

            def assignments(gamma):
                joint = geometric_mean(gamma) * weights
                return counts[:, None] * joint / np.sum(joint, axis=1, keepdims=True)

            update = lambda _, gamma: 0.1 + np.sum(assignments(gamma), axis=0)
            return assignments(lib.lax.fori_loop(0, 20, update, np.ones(topics)))

        seen = np.zeros((vocabulary, topics)).at[words].add(lib.fa.vmap(infer)(words, counts))
        return 0.9 * concentrations + 0.1 * (0.01 + 100 * seen.T)

    documents = rng.zipf(1.2, (128, 80)) % vocabulary, 1.0 + rng.poisson(1, (128, 80))
    return step, (rng.gamma(2, 1, (topics, vocabulary)) + 0.1, *documents)


PROGRAMS = [
    lattice_boltzmann, ray_marching, phylogenetic_likelihood, cox_regression, variational_circuit,
    sequence_alignment, inverse_kinematics, topology_optimisation, ising_sweeps, synthesiser_fit,
    household_savings, power_flow, computed_tomography, hartree_fock, thin_film_coating,
    spiking_network, rainfall_runoff, particle_in_cell, ldpc_decoding, topic_model,
]  # fmt: skip
