; Nine rooms, named by column and row, with a door in most inner walls.
(define (problem house)
  (:domain rooms)
  (:objects r00 r10 r20 r01 r11 r21 r02 r12 r22)
  (:init (door r00 r10) (door r10 r00) (door r10 r20) (door r20 r10)
         (door r01 r11) (door r11 r01) (door r02 r12) (door r12 r02) (door r12 r22) (door r22 r12)
         (door r00 r01) (door r01 r00) (door r11 r12) (door r12 r11)
         (door r20 r21) (door r21 r20) (door r21 r22) (door r22 r21))
  (:goal (in r22)))
