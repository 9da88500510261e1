"""Like the rule of TensorFlow 2.17 to 2.19, it runs its action with an empty environment."""

def _tf_wheel(ctx):
    executable = ctx.file.wheel_binary
    output = ctx.actions.declare_directory("wheel_house")
    ctx.actions.run(
        arguments = [ctx.file.extension.path, ctx.attr.version, output.path],
        inputs = [ctx.file.extension],
        outputs = [output],
        executable = executable,
    )
    return [DefaultInfo(files = depset([output]))]

tf_wheel = rule(
    implementation = _tf_wheel,
    attrs = {
        "extension": attr.label(allow_single_file = True),
        "version": attr.string(),
        "wheel_binary": attr.label(allow_single_file = True),
    },
)
