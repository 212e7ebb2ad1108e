"""Recurrent layers whose weights change, and their gradients."""

from ohai.cpu.lowering.recurrent_gradients import gru as gru
from ohai.cpu.lowering.recurrent_gradients import lstm as lstm
