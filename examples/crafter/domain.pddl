; Crafter's recipes. Health, food, drink and energy are items too, as in the game.
(define (domain crafter)
  (:requirements :typing :negative-preconditions :numeric-fluents)
  (:types item thing)
  (:constants
    wood stone coal iron diamond sapling food drink energy hands
    wood_pickaxe stone_pickaxe iron_pickaxe wood_sword stone_sword iron_sword - item
    cow plant ripe-plant table workshop nook - thing)
  (:predicates
    (yields ?source - thing ?item - item ?tool - item) (hostile ?creature - thing)
    (wild ?thing - thing)  ; it can be found by looking
    (seen ?thing - thing)  ; it is on the map. A workshop is a table with a furnace
    (awake) (in-nook) (sheltered))
  (:functions (have ?item - item) (defeated ?creature - thing) (walls) (wakings) (gaps))

  (:action look-for
    :parameters (?thing - thing)
    :precondition (and (wild ?thing) (not (seen ?thing)))
    :effect (seen ?thing))

  (:action collect
    :parameters (?source - thing ?item - item ?tool - item)
    :precondition (and (yields ?source ?item ?tool) (seen ?source) (>= (have ?tool) 1))
    :effect (increase (have ?item) 1))

  (:action find-sapling
    :parameters ()
    :precondition (and)
    :effect (increase (have sapling) 1))

  (:action hunt
    :parameters ()
    :precondition (seen cow)
    :effect (increase (have food) 6))

  (:action harvest
    :parameters ()
    :precondition (seen ripe-plant)
    :effect (and (increase (have food) 4) (not (seen ripe-plant))))

  (:action fight
    :parameters (?creature - thing)
    :precondition (and (hostile ?creature) (seen ?creature))
    :effect (increase (defeated ?creature) 1))

  (:action lie-down
    :parameters ()
    :precondition (and (awake) (<= (have energy) 8))
    :effect (not (awake)))

  (:action wake
    :parameters ()
    :precondition (not (awake))
    :effect (and (awake) (increase (wakings) 1)))

  (:action place-plant
    :parameters ()
    :precondition (>= (have sapling) 1)
    :effect (and (seen plant) (decrease (have sapling) 1)))

  (:action place-stone
    :parameters ()
    :precondition (>= (have stone) 1)
    :effect (and (increase (walls) 1) (decrease (have stone) 1)))

  (:action place-table
    :parameters ()
    :precondition (>= (have wood) 2)
    :effect (and (seen table) (decrease (have wood) 2)))

  (:action place-furnace
    :parameters ()
    :precondition (and (seen table) (>= (have stone) 4))
    :effect (and (seen workshop) (decrease (have stone) 4)))

  (:action make-wood-pickaxe
    :parameters ()
    :precondition (and (seen table) (>= (have wood) 1))
    :effect (and (increase (have wood_pickaxe) 1) (decrease (have wood) 1)))

  (:action make-wood-sword
    :parameters ()
    :precondition (and (seen table) (>= (have wood) 1))
    :effect (and (increase (have wood_sword) 1) (decrease (have wood) 1)))

  (:action make-stone-pickaxe
    :parameters ()
    :precondition (and (seen table) (>= (have wood) 1) (>= (have stone) 1))
    :effect (and (increase (have stone_pickaxe) 1) (decrease (have wood) 1) (decrease (have stone) 1)))

  (:action make-stone-sword
    :parameters ()
    :precondition (and (seen table) (>= (have wood) 1) (>= (have stone) 1))
    :effect (and (increase (have stone_sword) 1) (decrease (have wood) 1) (decrease (have stone) 1)))

  (:action make-iron-pickaxe
    :parameters ()
    :precondition (and (seen workshop) (>= (have wood) 1) (>= (have coal) 1) (>= (have iron) 1))
    :effect (and (increase (have iron_pickaxe) 1)
                 (decrease (have wood) 1) (decrease (have coal) 1) (decrease (have iron) 1)))

  (:action make-iron-sword
    :parameters ()
    :precondition (and (seen workshop) (>= (have wood) 1) (>= (have coal) 1) (>= (have iron) 1))
    :effect (and (increase (have iron_sword) 1)
                 (decrease (have wood) 1) (decrease (have coal) 1) (decrease (have iron) 1))))
