"""Train a small neural network to read scikit-learn's 8 x 8 images of digits.

The model is written for one image. `vmap` applies it to many, `grad` differentiates the loss, and
`jit` compiles a whole epoch, its loop over batches included, to one native call.
"""

import itertools
import time

import numpy
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import funcarr.numpy as np
from funcarr import grad, jit, lax, nn, tree, vmap

WIDTHS = [64, 128, 10]
EPOCHS, BATCH_SIZE, LEARNING_RATE, MOMENTUM = 40, 32, 0.05, 0.9


def initial_layers(rng):
    return [
        (rng.normal(0, (2 / inputs) ** 0.5, (outputs, inputs)), np.zeros(outputs))
        for inputs, outputs in itertools.pairwise(WIDTHS)
    ]


def predict(layers, image):
    """The log-probability of each digit, for one image."""
    *hidden, (last_weights, last_biases) = layers
    for weights, biases in hidden:
        image = nn.relu(weights @ image + biases)
    return nn.log_softmax(last_weights @ image + last_biases)


def loss(layers, images, labels):
    return np.mean(vmap(lambda image, label: -predict(layers, image)[label])(images, labels))


@jit
def accuracy(layers, images, labels):
    scores = vmap(predict, in_axes=(None, 0))(layers, images)
    return np.mean(np.argmax(scores, axis=1) == labels)


@jit
def train_epoch(layers, velocity, images, labels, batches):
    """One step of gradient descent with momentum for each row of indices in `batches`."""

    def step(state, batch):
        layers, velocity = state
        gradient = grad(loss)(layers, images[batch], labels[batch])
        velocity = tree.map(lambda v, g: MOMENTUM * v - LEARNING_RATE * g, velocity, gradient)
        return (tree.map(np.add, layers, velocity), velocity), None

    return lax.scan(step, (layers, velocity), batches)[0]


def main():
    pixels, digits = load_digits(return_X_y=True)
    images, held_out_images, labels, held_out_labels = train_test_split(
        pixels / 16, digits, test_size=0.25, random_state=0, stratify=digits
    )
    print(f"Training on {len(images)} images, with {len(held_out_images)} held out")

    rng, start = numpy.random.default_rng(0), time.perf_counter()
    layers = initial_layers(rng)
    velocity = tree.map(np.zeros_like, layers)
    for epoch in range(1, EPOCHS + 1):
        batches = rng.choice(len(images), (len(images) // BATCH_SIZE, BATCH_SIZE), replace=False)
        layers, velocity = train_epoch(layers, velocity, images, labels, batches)
        if epoch == 1 or epoch % 5 == 0:
            print(
                f"epoch {epoch:2}  loss {loss(layers, images, labels):.4f}  "
                f"training accuracy {accuracy(layers, images, labels):6.1%}  "
                f"{time.perf_counter() - start:.2f} s"
            )
    print(f"Held-out accuracy: {accuracy(layers, held_out_images, held_out_labels):.1%}")


if __name__ == "__main__":
    main()
