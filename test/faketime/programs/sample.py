import threading
import time

start = time.monotonic()
time.sleep(0.5)
threading.Event().wait(0.5)
print(int(time.time()), int((time.monotonic() - start) * 1000))
