; What yields what, and with which tool. The model's goal function gives the goals.
(define (problem wilderness)
  (:domain crafter)
  (:objects tree water coal-seam iron-seam diamond-seam cow ripe-plant zombie skeleton - thing
            anywhere - place)
  (:init
    (yields tree wood hands) (yields water drink hands)
    (yields rock stone wood_pickaxe) (yields coal-seam coal wood_pickaxe)
    (yields iron-seam iron stone_pickaxe) (yields diamond-seam diamond iron_pickaxe)
    (hostile zombie) (hostile skeleton) (edible cow) (edible ripe-plant)
    (wild tree) (wild water) (wild rock) (wild coal-seam) (wild iron-seam) (wild diamond-seam)
    (wild cow) (wild zombie) (wild skeleton))
  (:goal (and)))
