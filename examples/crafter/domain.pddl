; Crafter's recipes. Health, food, drink and energy are items too, as in the game.
(define (domain crafter)
  (:requirements :typing :negative-preconditions :numeric-fluents)
  (:types item thing place)
  (:constants
    wood stone coal iron diamond sapling health food drink energy hands
    wood_pickaxe stone_pickaxe iron_pickaxe wood_sword stone_sword iron_sword - item
    plant table workshop rock - thing
    shelter garden - place)
  (:predicates
    (yields ?source - thing ?item ?tool - item) (hostile ?thing - thing) (edible ?thing - thing)
    (wild ?thing - thing)   ; it can be found by looking
    (seen ?thing - thing)   ; it is on the map. A workshop is a table with a furnace
    (gap ?place - place)    ; a stone would help to close it
    (in ?place - place)     ; a shelter is walled in, and so is a garden's plant
    (awake) (asleep))
  (:functions (have ?item - item) (defeated ?thing - thing) (walls ?place - place) (clock))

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

  (:action eat
    :parameters (?thing - thing)
    :precondition (and (edible ?thing) (seen ?thing))
    :effect (increase (have food) 4))

  (:action fight
    :parameters (?creature - thing)
    :precondition (and (hostile ?creature) (seen ?creature))
    :effect (increase (defeated ?creature) 1))

  (:action dig-in
    :parameters ()
    :precondition (and (seen rock) (>= (have wood_pickaxe) 1))
    :effect (gap shelter))

  (:action visit-garden
    :parameters ()
    :precondition (>= (walls garden) 4)
    :effect (in garden))

  (:action wait
    :parameters (?place - place)
    :precondition (in ?place)
    :effect (and (in ?place) (increase (clock) 1)))

  (:action lie-down
    :parameters ()
    :precondition (and (awake) (<= (have energy) 8))
    :effect (and (asleep) (not (awake))))

  (:action wake
    :parameters ()
    :precondition (asleep)
    :effect (and (awake) (not (asleep))))

  (:action place-plant
    :parameters ()
    :precondition (>= (have sapling) 1)
    :effect (and (seen plant) (gap garden) (decrease (have sapling) 1)))

  (:action place-stone
    :parameters (?place - place)
    :precondition (and (gap ?place) (>= (have stone) 1))
    :effect (and (increase (walls ?place) 1) (decrease (have stone) 1)))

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
