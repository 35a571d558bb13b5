(define (domain doorkey)
  (:requirements :negative-preconditions)
  (:predicates (has-key) (open) (past-door) (at-goal))

  (:action take-key :precondition (not (has-key)) :effect (has-key))
  (:action unlock :precondition (and (has-key) (not (past-door))) :effect (open))
  (:action go-through :precondition (and (has-key) (open)) :effect (past-door))
  (:action finish :precondition (and (has-key) (past-door)) :effect (at-goal)))
