def resume_state(loop):
    return {}


def resume(loop, saved):
    loop.simulator.running = False
