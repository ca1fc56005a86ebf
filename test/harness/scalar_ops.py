"""Each op that a map may have, against PyTorch's values and finite differences.

One graph adds `c * f(a, b)` for every op f to the hidden state, with vectors a, b and c
of its own, and then a plain bias. Over the bias's gradient, that of c is then the value
of f, and those of a and b are c times its slopes.
"""

import torch
from safetensors.torch import save_file

WIDTH, WEIGHT = 40, 2.0**-12
ANY, POSITIVE, UNIT = (-4, 4), (0.1, 9), (-0.9, 0.9)


def unary(name, function, domain=ANY):
    return f"%f = {name} %a : f32", lambda a, _: function(a), domain


def binary(name, function, domain=ANY):
    return f"%f = {name} %a, %b : f32", function, domain


def logical(name, function):
    text = f"""%zero = arith.constant 0.0 : f32
        %p = arith.cmpf olt, %a, %zero : f32
        %q = arith.cmpf oge, %b, %zero : f32
        %both = {name} %p, %q : i1
        %number = arith.uitofp %both : i1 to f32
        %f = arith.mulf %number, %a : f32"""
    return text, lambda a, b: function(a < 0, b >= 0) * a, ANY


def power(exponent):
    text = f"%e = arith.constant {exponent} : f32\n%f = math.powf %a, %e : f32"
    return text, lambda a, _: a**exponent, (-2, -0.5)


def same_name(names, domain=ANY):
    return {x: unary(f"math.{x}", getattr(torch, x), domain) for x in names.split()}


CASES = {
    **same_name("asinh atan ceil cos cosh erf erfc exp exp2 expm1 floor sin sinh"),
    **same_name("tanh trunc"),
    **same_name("log log10 log1p log2 rsqrt sqrt", POSITIVE),
    **same_name("acos asin atanh tan", UNIT),
    **same_name("acosh", (1.1, 9)),
    "far sin": unary("math.sin", torch.sin, (1e4, 1e5)),
    "far exp": (
        "%e = math.exp %a : f32\n%f = math.log %e : f32",
        lambda a, _: a,
        (-70, 70),
    ),
    "absf": unary("math.absf", torch.abs),
    "cbrt": unary("math.cbrt", lambda a: a.sign() * a.abs() ** (1 / 3)),
    "negf": unary("arith.negf", torch.neg),
    "round": unary("math.round", lambda a: a.sign() * (a.abs() + 0.5).floor()),
    "roundeven": unary("math.roundeven", torch.round),
    "addf": binary("arith.addf", torch.add),
    "subf": binary("arith.subf", torch.sub),
    "mulf": binary("arith.mulf", torch.mul),
    "divf": binary("arith.divf", torch.div, POSITIVE),
    "maximumf": binary("arith.maximumf", torch.maximum),
    "minimumf": binary("arith.minimumf", torch.minimum),
    "maxnumf": binary("arith.maxnumf", torch.fmax),
    "minnumf": binary("arith.minnumf", torch.fmin),
    "atan2": binary("math.atan2", torch.atan2),
    "copysign": binary("math.copysign", torch.copysign),
    "powf": binary("math.powf", torch.pow, (0.1, 3)),
    "cube": power(3.0),
    "inverse cube": power(-3.0),
    "fma": ("%f = math.fma %a, %a, %b : f32", lambda a, b: a * a + b, ANY),
    "select": (
        "%p = arith.cmpf ogt, %a, %b : f32\n%f = arith.select %p, %b, %a : f32",
        torch.minimum,
        ANY,
    ),
    "andi": logical("arith.andi", torch.logical_and),
    "ori": logical("arith.ori", torch.logical_or),
    "xori": logical("arith.xori", torch.logical_xor),
}


def write_graph():
    def vector(value, name):
        return f'%{value} = graph.parameter <"{name}" [{WIDTH}]> ["embed"] : !v\n'

    text = f"""!x = tensor<?x?x{WIDTH}xf32>
        !v = tensor<{WIDTH}xf32>
        !table = tensor<67x{WIDTH}xf32>
        !targets = tensor<?x?x!graph.targets>
        graph.program @forward {{
        %tokens = graph.input tokens : tensor<?x?xi32>
        %targets = graph.input targets : !targets
        %table = graph.parameter <"table" [67, {WIDTH}]> ["vocab", "embed"] : !table
        %x0 = graph.embedding %table, %tokens : (!table, tensor<?x?xi32>) -> !x\n"""
    for n, (name, (body, _, _)) in enumerate(CASES.items()):
        text += "".join(vector(f"{one}{n}", f"{name}.{one}") for one in "abc")
        text += f"""%x{n + 1} = graph.map %x{n}, %a{n}, %b{n}, %c{n}
                : (!x, !v, !v, !v) -> !x {{
            ^bb0(%x: f32, %a: f32, %b: f32, %c: f32):
            {body}
            %term = arith.mulf %f, %c : f32
            %sum = arith.addf %x, %term : f32
            graph.yield %sum : f32 }}\n"""
    return f"""{text}{vector("bias", "bias")}
        %y = graph.add_bias %x{len(CASES)}, %bias : (!x, !v) -> !x
        %loss, %slots = graph.linear_cross_entropy %y, %table, %targets
            : (!x, !table, !targets) -> (tensor<f32>, tensor<?x?xf32>)
        graph.output "loss" %loss : tensor<f32> }}"""


def compile_plan(work, **options):
    graph = work.path("ops.mlir")
    graph.write_text(write_graph())
    return work.compile(graph, seq_len=2, **options)


def check(work, plan, **options):
    torch.manual_seed(0)
    weights = {"table": torch.randn(67, WIDTH), "bias": torch.zeros(WIDTH)}
    for name, (_, _, domain) in CASES.items():
        for one in "ab":
            weights[f"{name}.{one}"] = torch.empty(WIDTH).uniform_(*domain)
        weights[f"{name}.c"] = torch.full([WIDTH], WEIGHT)
    save_file(weights, path := work.path("weights.safetensors"))
    # With one label, no sum over tokens adds any rounding.
    records = [{"input_ids": [3, 5]}]
    gradients = work.train(plan, records, weights=path, **options).gradients
    step, wrong = 1e-6, {}
    for name, (_, f, _) in CASES.items():
        a, b = (weights[f"{name}.{one}"].double() for one in "ab")
        expected = {
            "c": f(a, b),
            "a": (f(a + step, b) - f(a - step, b)) / (2 * step),
            "b": (f(a, b + step) - f(a, b - step)) / (2 * step),
        }
        for one, right in expected.items():
            scale = 1 if one == "c" else WEIGHT
            found = (gradients[f"{name}.{one}"] / gradients["bias"]).double() / scale
            if not torch.allclose(found, right, rtol=2e-5, atol=2e-6):
                wrong[name, one] = (found - right).abs().max().item()
    assert not wrong
