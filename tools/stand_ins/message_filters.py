"""Development stand-in for the two classes of ROS 2's `message_filters` that the onboard node uses."""


class SimpleFilter:
    def __init__(self):
        self.callbacks = []

    def registerCallback(self, callback, *args):
        self.callbacks.append((callback, args))

    def signalMessage(self, *messages):
        for callback, args in self.callbacks:
            callback(*messages, *args)


class ApproximateTimeSynchronizer(SimpleFilter):
    """Signals as soon as every other input holds a message within `slop` seconds of the new one."""

    def __init__(self, fs, queue_size, slop):
        super().__init__()
        self.queue_size, self.slop_ns = queue_size, slop * 1e9
        self.queues = [{} for _ in fs]
        for source, queue in zip(fs, self.queues, strict=True):
            source.registerCallback(self.add, queue)

    def add(self, message, queue):
        stamp = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        queue[stamp] = message
        while len(queue) > self.queue_size:
            del queue[min(queue)]
        if stamp not in queue or not all(self.queues):
            return
        nearest = [min(held, key=lambda other: abs(other - stamp)) for held in self.queues]
        if max(nearest) - min(nearest) < self.slop_ns:
            self.signalMessage(*(held.pop(key) for held, key in zip(self.queues, nearest, strict=True)))
