// registration.h: what each file adds to PyTorch. entry.cpp calls them once.
#pragma once

namespace ingot
{

void register_storage();
void register_device();
void register_tensors();
void register_copies();
void register_random();
void register_dropout();
void register_recurrent();
void register_attention();
void register_collectives();

// These three leave alone any op that already has a kernel on the device.
void register_autocast();
void register_lowered();
void register_fallback();

} // namespace ingot
