"""PyTorch's twins of the convolutions in layer_programs.py, which their names describe."""

import re

import torch


def __getattr__(name):
    if not (found := re.fullmatch(r"(NHWC|NCHW)_.*_k(\d+)s(\d+)", name)):
        raise AttributeError(name)
    is_last, size, stride = found[1] == "NHWC", int(found[2]), int(found[3])

    def twin(wrap, x, w):
        if is_last:
            w = w.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
            x = x.permute(0, 3, 1, 2)
        x, w = x.requires_grad_(), w.requires_grad_()

        def call():
            y = torch.nn.functional.conv2d(x, w, None, stride, size // 2)
            dx, dw = torch.autograd.grad(y, (x, w), y.detach())
            if is_last:
                return y.permute(0, 2, 3, 1), dx.permute(0, 2, 3, 1), dw.permute(2, 3, 1, 0)
            return y, dx, dw

        return wrap(call)

    return twin
