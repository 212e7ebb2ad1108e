"""Rules for the operators that only a training step holds. Importing this registers them."""

from ohai.cpu.lowering.training import elementwise as elementwise
from ohai.cpu.lowering.training import gru as gru
from ohai.cpu.lowering.training import losses as losses
from ohai.cpu.lowering.training import lstm as lstm
from ohai.cpu.lowering.training import movement as movement
from ohai.cpu.lowering.training import normalization as normalization
from ohai.cpu.lowering.training import updates as updates
from ohai.cpu.lowering.training import windows as windows
