; What yields what, and with which tool. The model's goal function gives the goals.
(define (problem wilderness)
  (:domain crafter)
  (:objects tree water rock coal-seam iron-seam diamond-seam zombie skeleton - thing)
  (:init
    (yields tree wood hands) (yields water drink hands)
    (yields rock stone wood_pickaxe) (yields coal-seam coal wood_pickaxe)
    (yields iron-seam iron stone_pickaxe) (yields diamond-seam diamond iron_pickaxe)
    (hostile zombie) (hostile skeleton)
    (wild tree) (wild water) (wild rock) (wild coal-seam) (wild iron-seam) (wild diamond-seam)
    (wild cow) (wild zombie) (wild skeleton))
  (:goal (and)))
