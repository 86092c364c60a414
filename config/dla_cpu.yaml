# Fine-tuning `compact` on a CPU: rail-bev train dla --from shipped --config config/dla_cpu.yaml
# Many small crops teach more per second than a few large ones, but their batch statistics are noise.
frozen_norms: true
learning_rate: 0.001
steps_per_scan: 2.5
crops:
  points: 15000
  per_batch: 5
  size_spread: 0.7
  rare_centres: 0.75
loss:
  class_balance: 0.1
