; Rooms with doors, keys and boxes. An object is a place (at-3-7), a kind of thing (red-key), or
; `unseen`, which stands for all that has not been seen yet.
(define (domain rooms)
  (:requirements :negative-preconditions)
  (:constants unseen goal)
  (:predicates
    (near ?x)             ; it borders on the floor that the agent can walk to
    (behind ?x ?place)    ; it would be near if the place were clear
    (may-hide ?x ?kind)   ; none of that kind is known, and one may be there
    (blocked ?place) (closed ?door) (locked ?door ?key)
    (portable ?x ?kind) (holding ?kind) (hands-free) (at-goal))

  (:action finish
    :parameters ()
    :precondition (near goal)
    :effect (at-goal))

  (:action take
    :parameters (?x ?kind)
    :precondition (and (near ?x) (portable ?x ?kind) (hands-free))
    :effect (and (holding ?kind) (not (hands-free)) (not (blocked ?x))))

  (:action put-down
    :parameters (?kind)
    :precondition (holding ?kind)
    :effect (and (hands-free) (not (holding ?kind))))

  (:action open
    :parameters (?door)
    :precondition (and (near ?door) (closed ?door))
    :effect (not (blocked ?door)))

  (:action unlock
    :parameters (?door ?key)
    :precondition (and (near ?door) (locked ?door ?key) (holding ?key))
    :effect (not (blocked ?door)))

  ; This never has to run: its effect holds as soon as the place is clear.
  (:action pass
    :parameters (?place ?x)
    :precondition (and (behind ?x ?place) (not (blocked ?place)))
    :effect (near ?x))

  ; The effects of these two are hopes. If one is disappointed, the agent plans again.
  (:action open-box
    :parameters (?place ?kind)
    :precondition (and (near ?place) (blocked ?place) (may-hide ?place ?kind))
    :effect (near ?kind))

  (:action look-for
    :parameters (?kind)
    :precondition (and (near unseen) (may-hide unseen ?kind))
    :effect (near ?kind)))
