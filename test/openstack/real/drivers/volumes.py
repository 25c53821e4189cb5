"""Cinder's driver for volumes that hold nothing."""
from cinder.tests.fake_driver import FakeLoggingVolumeDriver


class EmptyVolumes(FakeLoggingVolumeDriver):
    def clone_image(self, *_args, **_kwargs):
        # Otherwise Cinder would write the image to a device.
        return None, True
