"""The same model for another order of joints, or without its orientation."""

from dataclasses import replace

import numpy as np

from npml_ros.arrays import Indices
from npml_ros.gp import Kernel
from npml_ros.kinematics.model import ArmModel


def with_joint_order(model: ArmModel, order: Indices) -> ArmModel:
    """The model whose joint i is this one's joint `order[i]`. The axes keep their places."""
    if (order == np.arange(len(order))).all():
        return model
    chain, gp, evidence = model.chain, model.residual, model.evidence
    chain = replace(
        chain,
        reference=chain.reference[order],
        backlash=chain.backlash[order],
        coupling=chain.coupling.take(order, axis=1),
    )
    kernel = Kernel(gp.kernel.amplitude, gp.kernel.lengthscales[order], gp.kernel.periodic[order])
    if evidence is not None:
        q, direction, velocity = (
            rows.take(order, axis=1) for rows in (evidence.q, evidence.direction, evidence.velocity)
        )
        evidence = replace(evidence, q=q, direction=direction, velocity=velocity)
    return replace(
        model,
        chain=chain,
        residual=replace(gp, kernel=kernel, basis=gp.basis.take(order, axis=1)),
        joint_names=tuple(model.joint_names[i] for i in order),
        limits=model.limits.take(order, axis=1),
        evidence=evidence,
    )


def position_only(model: ArmModel) -> ArmModel:
    """The model for a sensor whose orientation is not used. Its chain still predicts one."""
    residual = replace(model.residual, alpha=model.residual.alpha[:, :3].copy())
    evidence = model.evidence and replace(model.evidence, rotation=None)
    return replace(model, residual=residual, evidence=evidence)
