import numpy as np
import pytest
import torch

from zoo.trainers import soap
from zoo.trainers.soap import SOAP


def dense_soap(weight, gradients, lr, decay):
    """Adam on the flattened weight, in the basis Q_L ⊗ Q_R. Its first moment stays in the weight's own space."""
    (rows, columns), (beta1, beta2) = weight.shape, soap.BETAS
    weight, first, second = weight.ravel(), np.zeros(weight.size), np.zeros((rows, columns))
    factors, bases = [np.zeros((rows, rows)), np.zeros((columns, columns))], [np.eye(rows), np.eye(columns)]
    for count, gradient in enumerate(gradients, 1):
        basis = np.kron(*bases)
        first = beta1 * first + (1 - beta1) * gradient.ravel()
        second = beta2 * second + (1 - beta2) * (basis.T @ gradient.ravel()).reshape(rows, columns) ** 2
        scaled = basis.T @ first / (1 - beta1**count) / (np.sqrt(second.ravel() / (1 - beta2**count)) + soap.EPSILON)
        weight = (1 - lr * decay) * weight - lr * basis @ scaled
        for side, square in enumerate((gradient @ gradient.T, gradient.T @ gradient)):
            factors[side] = beta2 * factors[side] + (1 - beta2) * square
            if count <= 10 or count % 20 == 0:
                matrix = factors[side] / np.trace(factors[side]) + soap.RIDGE * np.eye(len(square))
                order = np.argsort(-np.diag(bases[side].T @ matrix @ bases[side]))
                second = second.take(order, side)
                bases[side] = np.linalg.qr(matrix @ bases[side][:, order])[0]
    return weight.reshape(rows, columns)


def stepped(kind, start, gradients, **options):
    weight = torch.tensor(start, requires_grad=True)
    optimizer = kind([weight], lr=0.05, weight_decay=0.1, **options)
    for gradient in gradients:
        weight.grad = torch.tensor(gradient)
        optimizer.step()
    return weight.detach().numpy(), optimizer.state[weight]


@pytest.mark.parametrize("shape", [(4, 3), (2, 5), (3, 2, 2)])
def test_soap_equals_the_dense_formula(shape):
    start, *gradients = np.random.default_rng(0).normal(size=(46, *shape))
    matrices = [gradient.reshape(shape[0], -1) for gradient in gradients]
    expected = dense_soap(start.reshape(shape[0], -1), matrices, 0.05, 0.1)
    np.testing.assert_allclose(stepped(SOAP, start, gradients)[0].reshape(shape[0], -1), expected, atol=1e-8)


@pytest.mark.parametrize("shape", [(), (5,), (6, 7)])
def test_what_is_not_rotated_gets_adamw(shape, monkeypatch):
    monkeypatch.setattr(soap, "LONGEST_SIDE", 5)
    start, *gradients = np.random.default_rng(0).normal(size=(30, *shape))
    expected = stepped(torch.optim.AdamW, start, gradients, betas=soap.BETAS)[0]
    np.testing.assert_allclose(stepped(SOAP, start, gradients)[0], expected, atol=1e-10)


def test_the_bases_find_the_eigenvectors_of_the_gradients():
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(4, 4)))[0]
    gradients = rotation @ (np.array([[27.0], [9], [3], [1]]) * rng.normal(size=(200, 4, 30)))
    state = stepped(SOAP, np.zeros((4, 30)), gradients)[1]
    np.testing.assert_allclose(abs(rotation.T @ state["left_basis"].numpy()), np.eye(4), atol=0.03)


def test_a_gradient_of_zero_leaves_the_weights_finite():
    found = stepped(SOAP, np.ones((3, 3), np.float32), np.zeros((12, 3, 3), np.float32))[0]
    np.testing.assert_allclose(found, 0.995**12, rtol=1e-5)
